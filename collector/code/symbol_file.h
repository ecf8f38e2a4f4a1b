// Turns addresses in one program or library into frames.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "code.pb.h"

struct Dwfl;
struct Dwfl_Module;

namespace brick::code {

class DebugInfo;

class SymbolFile {
 public:
  // A file that is missing, or is no longer the one with this build id, gives only offsets.
  SymbolFile(std::string path, const std::string& build_id);
  ~SymbolFile();

  // For a return address as the file numbers it: the inlined calls there, innermost first, and
  // then their function. Names stay mangled.
  const std::vector<v1::Frame>& FramesAt(uint64_t offset);
  int64_t modified_s() const { return modified_s_; }

 private:
  struct Symbol {
    uint64_t start;
    uint64_t size;
    const char* name;
  };

  void ReadSymbols();
  std::string SymbolAt(uint64_t offset) const;

  std::string path_;
  int64_t modified_s_ = 0;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  std::vector<Symbol> symbols_;  // Sorted. libdw's own lookup reads them all each time.
  std::unique_ptr<DebugInfo> debug_info_;
  uint64_t debug_bias_ = 0;
  absl::flat_hash_map<uint64_t, std::vector<v1::Frame>> frames_;
};

}  // namespace brick::code
