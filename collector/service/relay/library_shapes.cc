#include "collector/service/relay/library_shapes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>

#include "collector/analysis/names/collective_names.h"
#include "collector/trace/model/range_name.h"
#include "inject/ring/apis.h"

namespace brick::relay {
namespace {

// No start/end range has this id.
constexpr uint64_t kOwnRange = 1;
constexpr size_t kMaxCommunicators = 1 << 16;
constexpr size_t kMaxCallsOfAGroup = 1 << 12;
// A matmul's calls are among the batch's last.
constexpr size_t kRecentCalls = 256;

// The value of `key=` in a list of settings, in which a setting with its default is left out.
std::string Setting(const std::string& settings, absl::string_view key, const char* missing = "") {
  const size_t start = absl::StrCat(" ", settings).find(absl::StrCat(" ", key, "="));
  if (start == std::string::npos) return missing;
  const size_t value = start + key.size() + 1;
  return settings.substr(value, settings.find(' ', value) - value);
}

std::string Fields(const LibraryShapes::Collective& call) {
  return absl::StrCat(
      AttributeText(Attribute::kCollective, call.name),
      AttributeText(IsInShares(call.name) ? Attribute::kShare : Attribute::kBytes,
                    std::max(call.bytes, call.received_bytes)),
      call.ranks != 0 ? AttributeText(Attribute::kRanks, call.ranks) : "",
      call.communicator != 0
          ? AttributeText(Attribute::kGroup, absl::Hex(call.communicator, absl::kZeroPad16))
          : "");
}

// The payload of such a call has the new communicator's id, but the size of the one it comes from.
bool DerivesACommunicator(const OpenRanges& ranges) {
  if (ranges.size() == 0) return false;
  const std::string& call = ranges[ranges.size() - 1].name;
  return call == "ncclCommSplit" || call == "ncclCommShrink";
}

}  // namespace

std::string GemmFields(std::string_view log_line) {
  static const auto& form = *new RE2(
      R"(Adesc=\[([^\]]*)\].*Bdesc=\[([^\]]*)\].*Ddesc=\[([^\]]*)\].*computeDesc=\[([^\]]*)\](.*))");
  std::string a;
  std::string b;
  std::string d;
  std::string compute;
  std::string rest;
  if (!RE2::PartialMatch({log_line.data(), log_line.size()}, form, &a, &b, &d, &compute, &rest))
    return "";
  const auto list = [](std::initializer_list<std::string> items) {
    return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
  };
  const bool is_transposed = Setting(compute, "transa", "OP_N") != "OP_N";
  return absl::StrCat(
      AttributeText(Attribute::kGemm, list({Setting(d, "rows"), Setting(d, "cols"),
                                            Setting(a, is_transposed ? "rows" : "cols"),
                                            Setting(d, "batchCount", "1")})),
      AttributeText(Attribute::kTypes,
                    list({Setting(a, "type"), Setting(b, "type"), Setting(d, "type")})),
      AttributeText(Attribute::kBeta, Setting(rest, "beta", "0")));
}

// Whether the line comes before the launch is not known, so the calls since the range opened move
// too.
void LibraryShapes::ExtendInnermost(const std::string& fields, OpenRanges& ranges) {
  const EntryId old_scope = ranges.CurrentScope();
  ranges.ExtendInnermostName(fields);
  const EntryId new_scope = ranges.CurrentScope();
  const OpenRanges::Entry& range = ranges[ranges.size() - 1];
  std::vector<Call>& calls = builder_.events().calls;
  for (size_t i = calls.size() - std::min(calls.size(), kRecentCalls); i < calls.size(); ++i) {
    Call& call = calls[i];
    if (call.scope == old_scope && call.thread == ranges.thread() &&
        call.start_ns >= range.start_ns)
      call.scope = new_scope;
  }
  graphs_.Rename(ranges.thread(), range);
}

void LibraryShapes::AddPayload(const ring::NcclPayload& payload, Thread& thread,
                               OpenRanges& ranges) {
  if (payload.ranks != 0 && ranks_.size() < kMaxCommunicators) {
    // Before NCCL 2.25 no call names its communicator, so the size is known only while all agree.
    const uint32_t ranks = DerivesACommunicator(ranges) ? 0 : payload.ranks;
    uint32_t& known = ranks_.try_emplace(payload.communicator, ranks).first->second;
    if (known != ranks) known = 0;
    if (ranks != 0) communicators_.NoteMade(payload.communicator, known);
  }
  if (!payload.has_bytes || ranges.size() == 0 || ranges[ranges.size() - 1].domain != "NCCL")
    return;
  const std::string name =
      absl::AsciiStrToLower(absl::StripPrefix(ranges[ranges.size() - 1].name, "nccl"));
  const auto ranks = ranks_.find(payload.communicator);
  const Collective call{.name = CollectiveOfCall(name),
                        .bytes = name == "recv" ? 0 : payload.bytes,
                        .received_bytes = name == "recv" ? payload.bytes : 0,
                        .ranks = ranks != ranks_.end() ? ranks->second : 0,
                        .communicator = payload.communicator};
  // Calls that launch nothing, as in a pause, must not pile up.
  if (thread.queued_calls.size() == kMaxCallsOfAGroup) thread.queued_calls.clear();
  thread.queued_calls.push_back(communicators_.NoteCall(payload.communicator, name, payload.bytes,
                                                        ranges[ranges.size() - 1].start_ns));
  ExtendInnermost(Fields(call), ranges);
  Collective& group =
      thread.queued
          ? *thread.queued
          : thread.queued.emplace(Collective{call.name, 0, 0, call.ranks, call.communicator});
  group.bytes += call.bytes;
  group.received_bytes += call.received_bytes;
  if (group.name != call.name) group.name = "mixed";
  if (group.ranks != call.ranks) group.ranks = 0;
  if (group.communicator != call.communicator) group.communicator = 0;
}

// The library has no range of its own if it read its settings before brick was loaded. Then the
// line is taken to describe the launch that follows it at once.
void LibraryShapes::AddGemmLog(int64_t time_ns, std::string_view text, Thread& thread,
                               OpenRanges& ranges) {
  const std::string fields = GemmFields(text);
  if (fields.empty()) return;
  CloseOwnRange(time_ns, thread, ranges);
  const OpenRanges::Entry* innermost = ranges.size() > 0 ? &ranges[ranges.size() - 1] : nullptr;
  if (innermost != nullptr && innermost->domain == "cuBLAS" &&
      !RangeName(innermost->name).Has(Attribute::kGemm))
    return ExtendInnermost(fields, ranges);
  ranges.Open({.name = std::string(text.substr(0, text.find('\0'))) + fields,
               .start_ns = time_ns,
               .id = kOwnRange});
  thread.has_own_range = true;
}

void LibraryShapes::CloseOwnRange(int64_t time_ns, Thread& thread, OpenRanges& ranges) {
  if (!std::exchange(thread.has_own_range, false)) return;
  for (size_t index = ranges.size(); index-- > 0;) {
    if (ranges[index].id == kOwnRange) ranges.Close(index, time_ns);
  }
}

void LibraryShapes::BeforePush(OpenRanges::Entry& entry, Thread& thread, OpenRanges& ranges) {
  CloseOwnRange(entry.start_ns, thread, ranges);
  if (thread.queued && entry.domain == "NCCL" && entry.name == "ncclGroupEnd")
    entry.name += Fields(*thread.queued);
}

void LibraryShapes::AfterCall(const ring::Call& call, bool is_awaited, Thread& thread,
                              OpenRanges& ranges) {
  const ring::Effect effect = ring::kApis[call.api].effect;
  if ((call.flags & ring::Call::kNested) != 0 || !ring::IsOffInAPause(effect)) return;
  // A communicator of one rank only copies.
  if (ranges.size() > 0 && ranges[ranges.size() - 1].domain == "NCCL") {
    thread.queued.reset();
    std::vector<Communicators::Call> calls = std::exchange(thread.queued_calls, {});
    if ((call.flags & ring::Call::kCaptured) != 0) communicators_.NoteCaptured(calls);
    if (is_awaited)
      communicators_.NoteLaunch(std::move(calls), builder_.events().calls.back().correlation,
                                call.start_ns);
  }
  if (effect == ring::Effect::kLaunches) CloseOwnRange(call.end_ns, thread, ranges);
}

}  // namespace brick::relay
