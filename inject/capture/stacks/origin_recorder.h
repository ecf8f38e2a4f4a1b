// Records what one thread's calls launch: the kernel and its arguments.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "inject/capture/code/function_table.h"
#include "inject/capture/cupti/launch_parameters.h"
#include "inject/capture/session/key_map.h"
#include "inject/capture/session/session.h"

namespace brick::capture {

// Arguments are copied on every launch, and the relay keeps the distinct ones. That costs no more
// than hashing them here, and leaves nothing to repair after a drop.
class OriginRecorder {
 public:
  OriginRecorder(Session& session, ring::Writer& writer) : session_(session), writer_(writer) {}

  // This thread's own copy of the table. Null if it lacks the handle.
  const Function* Cached(const FunctionTable& table, const void* handle);
  void Cache(const void* handle, std::shared_ptr<const Function> function);

  // Adds the arguments, unless `launch` is null. Returns false if there was no room.
  bool Write(ring::Origin origin, const Function* function, const Launch* launch);

 private:
  bool Pack(const Function& function, const Launch& launch, std::string_view& arguments);

  Session& session_;
  ring::Writer& writer_;
  uint32_t generation_ = 0;
  KeyMap<std::shared_ptr<const Function>> functions_;
  std::string packed_;
};

}  // namespace brick::capture
