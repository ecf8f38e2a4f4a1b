#include "collector/analysis/dataflow/tensors.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>

#include <array>
#include <memory>
#include <tuple>

#include "collector/analysis/names/call_rules.h"
#include "collector/analysis/names/transfers.h"
#include "collector/base/utf8.h"
#include "tensor.pb.h"

namespace brick::dataflow {
namespace {

constexpr std::array<uint64_t, v1::Tensor::Type_ARRAYSIZE> kElementBytes = {4, 2, 2, 8, 4, 1};

constexpr size_t kMaxCaptured = 1 << 16;

// One thread's.
struct Capture {
  absl::flat_hash_map<uint64_t, size_t> counts;
  std::optional<CapturedTensors::key_type> last_call;
};

class CaptureSink final : public EventSink {
 public:
  CaptureSink(const Dictionary& dictionary, int64_t end_ns, std::map<int64_t, Capture>& captures,
              CapturedTensors& tensors)
      : dictionary_(dictionary), end_ns_(end_ns), captures_(captures), tensors_(tensors) {}

  void On(const Call& call) override {
    if (call.nested || call.start_ns >= end_ns_) return;
    if (!call.captured) {
      if (captures_.contains(call.thread) &&
          KindOfCall(dictionary_.string(call.name)) == CallKind::kEndCapture)
        captures_.erase(call.thread);
    } else if (const v1::Invocation* invocation = dictionary_.invocation(call.invocation)) {
      Capture& capture = captures_[call.thread];
      const uint64_t key = CallKey(dictionary_.string(invocation->name()), *invocation);
      tensors_.erase(capture.last_call.emplace(key, capture.counts[key]++));
    }
  }

  void On(const Note& note) override {
    const auto capture = captures_.find(note.thread);
    if (capture == captures_.end() || note.start_ns >= end_ns_ || tensors_.size() >= kMaxCaptured)
      return;
    const std::optional<Tensor> tensor = TensorOf(note, dictionary_.string(note.name));
    if (const auto& call = capture->second.last_call; call && tensor && tensor->in_capture)
      tensors_[*call].push_back(*tensor);
  }

 private:
  const Dictionary& dictionary_;
  int64_t end_ns_;
  std::map<int64_t, Capture>& captures_;
  CapturedTensors& tensors_;
};

}  // namespace

std::optional<Tensor> TensorOf(const Note& note, absl::string_view name) {
  v1::Tensor logged;
  if (note.type != Note::kTensor || !logged.ParseFromString(note.content) ||
      logged.part_offset() != 0 || !logged.on_device() || !v1::Tensor::Type_IsValid(logged.type()))
    return std::nullopt;
  const uint64_t bytes = logged.count() * kElementBytes[static_cast<size_t>(logged.type())];
  Tensor tensor{ValidUtf8(name),
                InWords(v1::Tensor::Type_Name(logged.type())),
                {logged.shape().begin(), logged.shape().end()},
                {logged.address(), logged.address() + bytes},
                note.start_ns,
                logged.in_capture()};
  if (tensor.shape.empty()) tensor.shape = {logged.count()};
  return tensor.span.is_empty() ? std::nullopt : std::optional(std::move(tensor));
}

uint64_t CallKey(absl::string_view kernel, const v1::Invocation& invocation) {
  using Key = std::tuple<absl::string_view, absl::string_view, uint64_t, uint64_t>;
  return absl::Hash<Key>()(
      {kernel, invocation.arguments(), invocation.destination(), invocation.source()});
}

CapturedTensors ReadCapturedTensors(const RunReader& run, size_t process, int64_t end_ns) {
  CapturedTensors tensors;
  std::map<int64_t, Capture> captures;
  run.ReadEvents([&](size_t stream, const Dictionary& dictionary) -> std::unique_ptr<EventSink> {
    if (stream != process) return std::make_unique<EventSink>();
    return std::make_unique<CaptureSink>(dictionary, end_ns, captures, tensors);
  });
  return tensors;
}

}  // namespace brick::dataflow
