// A process's kernel code, stacks and source lines, on their way into a run and out of it.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "code.pb.h"
#include "run.pb.h"

namespace brick {

// Whether the calls that have a stack stand for all. A run of the first release has one only for
// the first call of a kind in each brick.
inline bool HasAllStacks(const v1::Process& process) {
  return process.has_all_stacks() || process.source() != v1::Process::SOURCE_CAPTURE;
}

class DetailsWriter {
 public:
  // Equal frames get one id. The frame's own is ignored.
  uint32_t FrameId(v1::Frame frame);
  void AddStack(uint32_t id, const std::vector<uint32_t>& frames);
  void AddKernel(const v1::KernelCode& kernel);
  void AddSource(const v1::SourceLines& lines);
  void AddCode(v1::Code code);

  bool empty() const { return pending_bytes_ == 0; }
  bool IsFull() const { return pending_bytes_ > kFullBytes; }
  // Moves what was added since the last call.
  void MoveTo(v1::Batch& batch);

 private:
  static constexpr size_t kFullBytes = 2 << 20;

  absl::flat_hash_map<std::string, uint32_t> frame_ids_;
  v1::Details pending_;
  std::vector<v1::Code> code_;
  size_t pending_bytes_ = 0;
};

// Any id or name is safe to ask for. Pointers stay valid until the next Extend, and those to code
// for good.
class ProcessDetails {
 public:
  struct Source {
    absl::btree_map<uint32_t, std::string> lines;
    bool is_newer = false;
  };
  using CodeByModule = std::map<uint32_t, v1::KernelCode>;

  absl::Status Extend(const std::string& details);
  size_t parts() const { return parts_; }  // How often that has been called.

  // Innermost first. Empty if it is not known.
  std::vector<const v1::Frame*> Stack(int64_t id) const;
  // These are null if nothing is known.
  const CodeByModule* Kernel(absl::string_view name) const;
  const Source* SourceOf(absl::string_view file) const;

 private:
  absl::flat_hash_map<uint32_t, v1::Frame> frames_;
  absl::flat_hash_map<int64_t, std::vector<uint32_t>> stacks_;
  absl::node_hash_map<std::string, CodeByModule> kernels_;
  absl::flat_hash_map<std::string, Source> sources_;
  size_t parts_ = 0;
};

}  // namespace brick
