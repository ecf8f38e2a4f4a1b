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
  };

  // It replaces those that it overlaps.
  void AddObject(const Object& object);

  // Innermost first, from the caller of CUDA to `main`. With `by_name` false no file is opened.
  std::vector<v1::Frame> Symbolize(std::span<const uint64_t> addresses, bool by_name);
  // That of a frame's object. 0 if unknown.
  int64_t ModifiedSeconds(const std::string& object) const;

 private:
  const Object* ObjectAt(uint64_t address) const;

  std::map<uint64_t, Object> objects_;  // By end.
  std::map<std::string, SymbolFile> files_;
};

}  // namespace brick::code
