#include "inject/capture/code/function_table.h"

#include <algorithm>
#include <utility>

#include "inject/capture/session/guest.h"
#include "inject/capture/session/key_map.h"
#include "inject/capture/stacks/objects.h"

namespace brick::capture {

uint32_t FunctionTable::AddModule(const void* handle) {
  const std::lock_guard lock(mutex_);
  sources_[handle] = {++last_module_, ""};
  handles_[last_module_].insert(handle);
  return last_module_;
}

void FunctionTable::Derive(const void* handle, const void* from, const char* name) {
  const std::lock_guard lock(mutex_);
  const auto parent = sources_.find(from);
  Source source = parent != sources_.end() ? parent->second : Source{};
  if (name != nullptr) source.name = name;
  Source& known = sources_[handle];
  if (known.module == source.module && known.name == source.name) return;
  handles_[source.module].insert(handle);
  known = std::move(source);
  if (functions_.erase(handle) > 0) NextGeneration();
}

uint32_t FunctionTable::RemoveModule(const void* handle) {
  const std::lock_guard lock(mutex_);
  const auto source = sources_.find(handle);
  const uint32_t module = source != sources_.end() ? source->second.module : 0;
  Forget(module);
  Forget(0);
  return module;
}

void FunctionTable::Forget(uint32_t module) {
  const auto handles = handles_.extract(module);
  if (!handles) return;
  for (const void* handle : handles.mapped()) {
    const auto source = sources_.find(handle);
    if (source != sources_.end() && source->second.module != module) continue;
    sources_.erase(handle);
    if (functions_.erase(handle) > 0) NextGeneration();
  }
}

void FunctionTable::ForgetUnplaced() {
  const std::lock_guard lock(mutex_);
  Forget(0);
}

void FunctionTable::ForgetFunctions() {
  const std::lock_guard lock(mutex_);
  functions_.clear();
  NextGeneration();
}

std::shared_ptr<const Function> FunctionTable::Describe(const void* handle, const char* symbol,
                                                        bool is_valid, CUcontext context) {
  const Undisturbed undisturbed;
  std::shared_ptr<const Function> known;
  Source source;
  {
    const std::lock_guard lock(mutex_);
    if (const auto entry = functions_.find(handle); entry != functions_.end())
      known = entry->second;
    if (const auto entry = sources_.find(handle); entry != sources_.end()) source = entry->second;
  }
  if (known != nullptr && known->Fits(symbol)) return known;
  if (known != nullptr && !known->symbol.empty()) {
    // The handle has been reused, after an unload that was not announced.
    known = nullptr;
    source = {};
  }
  if (source.name.empty() && symbol != nullptr) source.name = symbol;

  auto function = std::make_shared<Function>();
  function->symbol_address = symbol;
  if (symbol != nullptr) function->symbol = symbol;
  if (known != nullptr) {
    function->parameters = known->parameters;
  } else if (is_valid && session_.settings().arguments != Sampling::kOff) {
    function->parameters = parameters_.Ask(handle, context);
  }
  std::string text;
  for (const ring::Parameter& parameter :
       function->parameters.value_or(std::vector<ring::Parameter>())) {
    text.append(reinterpret_cast<const char*>(&parameter), sizeof(parameter));
    function->argument_bytes =
        std::max<size_t>(function->argument_bytes, parameter.offset + parameter.size);
  }
  const auto count = static_cast<uint32_t>(text.size() / sizeof(ring::Parameter));
  text += source.name;
  // With no module its name decides, which may mean other code once more libraries are loaded.
  const uint64_t loads = RecordObjects(session_);
  const uint64_t place = source.name.empty()  ? reinterpret_cast<uintptr_t>(handle)
                         : source.module != 0 ? source.module
                                              : ~loads;
  function->id = Mix(Mix(1, place), text) | 1;

  if (!session_.WriteControl(ring::Function{function->id, source.module, count}, text)) {
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (!is_valid) return function;
  handles_[source.module].insert(handle);
  return functions_[handle] = function;
}

}  // namespace brick::capture
