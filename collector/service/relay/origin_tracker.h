// Keeps the distinct arguments of the host's kernels.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "collector/service/relay/detail_worker.h"
#include "collector/trace/model/dictionary.h"
#include "inject/ring/records.h"

namespace brick::relay {

// A kernel with one set of arguments or with none, or the addresses of a copy or a memset.
class Invocation {
 public:
  Invocation(std::shared_ptr<const std::string> name, v1::Invocation content)
      : name_(std::move(name)), content_(std::move(content)) {}

  EntryId IdIn(DictionaryWriter& dictionary);

 private:
  std::shared_ptr<const std::string> name_;
  v1::Invocation content_;
  uint32_t dictionary_number_ = 0;
  EntryId id_ = 0;
};

class OriginTracker {
 public:
  OriginTracker(DetailWorker& worker, bool all_arguments)
      : worker_(worker), all_arguments_(all_arguments) {}

  void AddFunction(const ring::Function& record, std::string_view text);
  // For a kernel that ran. Its code is looked for by name, unless a launch has led to it.
  void AddKernelName(const std::string& name);

  // The reference holds until the next call.
  const std::shared_ptr<Invocation>& InvocationOf(const ring::Origin& origin,
                                                  std::string_view arguments);

 private:
  struct Function {
    std::shared_ptr<const std::string> name;
    v1::Invocation layout;  // With its module.
    std::shared_ptr<Invocation> bare = {};
    std::shared_ptr<Invocation> over_limit = {};
  };

  bool Admit(const std::string& kernel, uint32_t shape);

  DetailWorker& worker_;
  const bool all_arguments_;
  absl::flat_hash_map<uint64_t, Function> functions_;
  std::deque<uint64_t> function_order_;
  absl::flat_hash_set<size_t> requested_names_;  // Hashes.

  // By a hash of the function, the shape and the arguments.
  absl::flat_hash_map<size_t, std::shared_ptr<Invocation>> sets_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, size_t>
      set_counts_;  // By name's hash and shape.
  size_t set_bytes_ = 0;
  const std::shared_ptr<Invocation> none_;
};

}  // namespace brick::relay
