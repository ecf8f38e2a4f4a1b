// Turns a process's return addresses into the stack that its author would recognise.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "code.pb.h"
#include "collector/code/symbol_file.h"

namespace brick::code {

class Symbolizer {
 public:
  struct Object {
    std::string path;
    std::string build_id;
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t bias = 0;
    uint64_t loads = 0;  // How many objects the process had loaded when it was seen.
  };

  void AddObject(const Object& object) { objects_.push_back(object); }

  // Innermost first, from the caller of CUDA to `main`. An address is in the latest object
  // up to `loads` that holds it. With `by_name` false no file is opened.
  std::vector<v1::Frame> Symbolize(std::span<const uint64_t> addresses, uint64_t loads,
                                   bool by_name);
  // That of a frame's object. 0 if unknown.
  int64_t ModifiedSeconds(const std::string& object) const;

 private:
  const Object* ObjectAt(uint64_t address, uint64_t loads) const;

  std::vector<Object> objects_;
  std::map<std::pair<std::string, std::string>, SymbolFile> files_;  // By path and build id.
};

}  // namespace brick::code
