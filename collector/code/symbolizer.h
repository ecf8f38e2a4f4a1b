// Turns a process's return addresses into the stack that its author would recognise.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "code.pb.h"
#include "collector/code/loaded_objects.h"
#include "collector/code/symbol_file.h"

namespace brick::code {

// A stack as it was taken.
struct RawStack {
  // Innermost first: return addresses, and Python frames.
  std::vector<std::variant<uint64_t, std::shared_ptr<const v1::Frame>>> entries;
  uint64_t loads = 0;        // See LoadedObjects.
  uint64_t interpreter = 0;  // An address in Python's program or library, or 0.
};

class Symbolizer {
 public:
  void AddObject(const LoadedObject& object) { objects_.Add(object); }

  // Innermost first, from the caller of CUDA to `main`, without the interpreter's own frames. With
  // `by_name` false no file is opened.
  std::vector<v1::Frame> Symbolize(const RawStack& stack, bool by_name);
  // That of a frame's object. 0 if unknown.
  int64_t ModifiedSeconds(const std::string& object) const;

 private:
  std::vector<v1::Frame> FramesAt(const LoadedObject* object, uint64_t address, bool by_name);

  LoadedObjects objects_;
  std::map<std::pair<std::string, std::string>, SymbolFile> files_;  // By path and build id.
};

}  // namespace brick::code
