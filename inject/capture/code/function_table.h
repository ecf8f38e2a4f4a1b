// What is known of each handle that a kernel is launched by.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "inject/capture/code/parameter_query.h"
#include "inject/capture/session/session.h"

namespace brick::capture {

struct Function {
  // False if CUPTI names another kernel, or names it for the first time.
  bool Fits(const char* other) const {
    return other == nullptr || other == symbol_address || symbol == other;
  }

  uint64_t id = 0;  // As the relay knows it.
  const char* symbol_address = nullptr;
  std::string symbol;
  std::optional<std::vector<ring::Parameter>> parameters;
  size_t argument_bytes = 0;
};

class FunctionTable {
 public:
  explicit FunctionTable(Session& session) : session_(session) {}

  // Returns the module's number.
  uint32_t AddModule(const void* handle);
  // A function, kernel or module that was got from another handle. `name` may be null.
  void Derive(const void* handle, const void* from, const char* name);
  // Returns the module's number, or 0.
  uint32_t RemoveModule(const void* handle);
  // Handles recur. After an unload those of unknown modules are looked up afresh, and after a
  // context's end all are.
  void ForgetUnplaced();
  void ForgetFunctions();
  // A Function holds only while this stays the same.
  uint32_t generation() const { return generation_.load(std::memory_order_relaxed); }

  // `symbol` may be null. With `is_valid`, the handle is one that the driver has just accepted, and
  // it is asked for the parameters.
  std::shared_ptr<const Function> Describe(const void* handle, const char* symbol, bool is_valid,
                                           CUcontext context);
  void BeforeUnload() const { parameters_.AwaitLateAnswers(); }

 private:
  struct Source {
    uint32_t module = 0;
    std::string name;
  };

  void Forget(uint32_t module);  // Under the lock.
  void NextGeneration() {
    ++generation_;
    Session::StartEpoch();
  }

  Session& session_;
  ParameterQuery parameters_;
  std::atomic<uint32_t> generation_ = 0;

  std::mutex mutex_;  // Never held across a driver call.
  uint32_t last_module_ = 0;
  std::unordered_map<const void*, Source> sources_;
  std::unordered_map<uint32_t, std::unordered_set<const void*>> handles_;  // By module.
  std::unordered_map<const void*, std::shared_ptr<const Function>> functions_;
};

}  // namespace brick::capture
