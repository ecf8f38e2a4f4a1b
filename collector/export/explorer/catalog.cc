#include "collector/export/explorer/catalog.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/analysis/compare/tensor_values.h"
#include "collector/analysis/join/locations.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/names/transfers.h"
#include "collector/analysis/roofline/operation.h"
#include "collector/analysis/tree/kernel_source.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick::explorer {
namespace {

constexpr size_t kTensorValues = 64;
constexpr size_t kKernelPtxBytes = 256 << 10;
constexpr size_t kAllPtxBytes = 8 << 20;
constexpr double kMostBytes = 1e18;

template <typename Message>
uint32_t IdIn(google::protobuf::RepeatedPtrField<Message>& rows,
              absl::flat_hash_map<std::string, uint32_t>& ids, Message row) {
  const auto [entry, added] = ids.try_emplace(row.SerializeAsString(), rows.size());
  if (added) *rows.Add() = std::move(row);
  return entry->second;
}

// "all_reduce 16.8 MB".
std::string LabelOfCollective(Walk& walk, const PlacedWork& placed, const std::string& kernel) {
  const OperandTable& table = walk.operands();
  const Collective collective =
      Collective::Of(table[placed.operands], table[table.parent(placed.operands)])
          .value_or(Collective::OfKernel(kernel));
  const bool has_size =
      collective.bytes && *collective.bytes >= 0 && *collective.bytes < kMostBytes;
  return ValidUtf8(collective.name) +
         (has_size ? " " + FormatBytes(static_cast<int64_t>(*collective.bytes)) : "");
}

const std::string& ShortNameOf(uint32_t kernel, const v1::Explorer& data) {
  return data.kernels(static_cast<int>(kernel)).source().summary().short_name();
}

v1::LoggedTensor Describe(const v1::Tensor& tensor) {
  v1::LoggedTensor row;
  DescribeValues(tensor, row);
  const absl::string_view values = tensor.values();
  for (const double value :
       Decode(tensor.type(), values.substr(0, kTensorValues * SizeOf(tensor.type()))))
    row.add_head(value);
  return row;
}

// Turns the lines into one text, with the source as comments.
void JoinPtx(size_t most_bytes, v1::Explorer::Kernel& kernel) {
  std::string text;
  for (const v1::Source::PtxLine& line : kernel.source().ptx()) {
    if (text.size() >= most_bytes) {
      kernel.set_ptx_is_cut(true);
      break;
    }
    if (const v1::Location& place = line.source(); line.has_source()) {
      absl::StrAppend(
          &text, "// ", place.file().substr(place.file().rfind('/') + 1), ":", place.line(), "  ",
          place.source().empty() ? "" : absl::StripAsciiWhitespace(place.source(0).text()), "\n");
    }
    absl::StrAppend(&text, line.text(), "\n");
  }
  if (!text.empty()) kernel.set_ptx(std::move(text));
  kernel.mutable_source()->clear_ptx();
}

}  // namespace

uint32_t Catalog::Intern(v1::Explorer::Subject subject) {
  return IdIn(*data_.mutable_subjects(), subjects_, std::move(subject));
}

uint32_t Catalog::Named(const char* type, absl::string_view name, uint32_t brick,
                        std::optional<uint32_t> stack) {
  v1::Explorer::Subject subject;
  subject.set_type(type);
  subject.set_name(ValidUtf8(name));
  subject.set_brick(brick);
  if (stack) subject.set_stack(*stack);
  return Intern(std::move(subject));
}

uint32_t Catalog::ShapeId(const v1::Shape& shape) {
  v1::Explorer::Shape row;
  *row.mutable_grid() = shape.grid();
  *row.mutable_block() = shape.block();
  row.set_shared_bytes(shape.shared_bytes());
  row.set_registers(shape.registers());
  return IdIn(*data_.mutable_shapes(), shapes_, std::move(row));
}

std::optional<uint32_t> Catalog::LaunchStack(size_t process, const PlacedWork& placed) {
  // Only brick's own capture samples stacks.
  if (placed.launch == nullptr ||
      walk_.stream(process).process.source() != v1::Process::SOURCE_CAPTURE)
    return StackId(process, placed.stack);
  int64_t& last = last_stacks_[{process, placed.brick, placed.kernel, placed.launch->name}];
  if (placed.stack != 0) last = placed.stack;
  return StackId(process, last);
}

std::string Catalog::NameOfWork(const PlacedWork& placed) {
  return placed.kernel ? ValidUtf8(walk_.kernels().short_name(*placed.kernel))
                       : TransferName(placed.shape.shape);
}

uint32_t Catalog::Borrowing(uint32_t call, uint32_t stack) {
  if (subject(call).has_stack()) return call;
  const auto [entry, added] = borrowing_.try_emplace(std::pair(call, stack));
  if (added) {
    v1::Explorer::Subject copy = subject(call);
    copy.set_stack(stack);
    copy.set_stack_is_borrowed(true);
    entry->second = Intern(std::move(copy));
  }
  return entry->second;
}

uint32_t Catalog::OfWork(size_t process, const PlacedWork& placed, std::optional<uint32_t> stack,
                         std::optional<uint32_t> sum) {
  const Category kind = placed.shape.kind;
  v1::Explorer::Subject subject;
  subject.set_type(placed.kernel ? "kernel" : kind == Category::kTransfer ? "transfer" : "graph");
  subject.set_name(NameOfWork(placed));
  subject.set_kind(std::string(NameOf(kind)));
  if (sum) subject.set_sum(*sum);
  if (kind == Category::kCommunication)
    subject.set_label(LabelOfCollective(walk_, placed, subject.name()));
  subject.set_brick(placed.brick);
  subject.set_category(std::string(NameOf(walk_.bricks().CategoryOf(placed.brick, kind))));
  if (placed.kernel) {
    subject.set_kernel(KernelId(process, *placed.kernel));
    subject.set_shape(ShapeId(placed.shape.shape));
  }
  if (stack) {
    subject.set_stack(*stack);
    subject.set_stack_is_borrowed(placed.stack == 0);
  }
  if (placed.operands != OperandTable::kNone)
    subject.set_text(ValidUtf8(walk_.operands()[placed.operands].text()));
  return Intern(std::move(subject));
}

std::optional<uint32_t> Catalog::OfNote(const SeenNote& seen) {
  const Note& note = seen.note;
  if (note.type == Note::kCounter) return Named("counter", seen.name, seen.brick);
  v1::Explorer::Subject subject;
  subject.set_brick(seen.brick);
  if (note.type == Note::kText) {
    subject.set_type("text");
    subject.set_name(ValidUtf8(seen.owner));
    subject.set_text(ValidUtf8(note.content));
    return Intern(std::move(subject));
  }
  v1::Tensor tensor;
  if (note.type != Note::kTensor || !tensor.ParseFromString(note.content) ||
      !v1::Tensor::Type_IsValid(tensor.type()) || tensor.part_offset() != 0)
    return std::nullopt;
  subject.set_type("tensor");
  subject.set_name(ValidUtf8(seen.name));
  subject.set_tensor(static_cast<uint32_t>(data_.tensors_size()));
  v1::LoggedTensor& row = *data_.add_tensors() = Describe(tensor);
  if (!seen.owner.empty()) row.set_marker(ValidUtf8(seen.owner));
  return Intern(std::move(subject));
}

std::optional<uint32_t> Catalog::StackId(size_t process, int64_t stack) {
  if (stack == 0) return std::nullopt;
  const auto [entry, added] = recorded_stacks_.try_emplace(std::pair(process, stack));
  if (!added) return entry->second;
  v1::Explorer::Stack row;
  for (v1::Location& frame : StackOf(walk_.details(process), stack))
    row.add_frames(IdIn(*data_.mutable_frames(), frames_, std::move(frame)));
  if (const std::optional<uint32_t> site = sites_.IdOf(process, walk_.details(process), stack))
    *row.mutable_site() = sites_[*site];
  if (!row.frames().empty()) entry->second = IdIn(*data_.mutable_stacks(), stacks_, std::move(row));
  return entry->second;
}

uint32_t Catalog::KernelId(size_t process, uint32_t kernel) {
  return kernels_.try_emplace(kernel, static_cast<uint32_t>(kernels_.size()), process)
      .first->second.first;
}

void Catalog::Finish() {
  const BrickTree& bricks = walk_.bricks();
  data_.add_bricks();
  for (uint32_t id = 1; id < bricks.size(); ++id) {
    v1::Explorer::Brick& row = *data_.add_bricks();
    row.set_parent(bricks.parent(id));
    row.set_name(ValidUtf8(bricks.name(id)));
    row.set_plain_name(WithoutIndexes(row.name()));
  }

  for (size_t i = 0; i < kernels_.size(); ++i) data_.add_kernels();
  size_t ptx_bytes = 0;
  for (const auto& [id, place] : kernels_) {
    v1::Explorer::Kernel& kernel = *data_.mutable_kernels(static_cast<int>(place.first));
    *kernel.mutable_source()->mutable_summary() = walk_.kernels().Row(id);
    kernel.set_demangled(ValidUtf8(Demangle(walk_.kernels().name(id))));
    const v1::KernelCode* code = walk_.kernels().code(id);
    if (code == nullptr) continue;
    AddPtx(walk_.run(), walk_.details(place.second), *code, true, *kernel.mutable_source());
    JoinPtx(ptx_bytes < kAllPtxBytes ? kKernelPtxBytes : 0, kernel);
    ptx_bytes += kernel.ptx().size();
  }
  // Short names are final only after the walk.
  for (v1::Explorer::Subject& subject : *data_.mutable_subjects()) {
    if (subject.has_kernel()) subject.set_name(ShortNameOf(subject.kernel(), data_));
  }
  for (v1::Explorer::Sum& sum : *data_.mutable_sums()) {
    if (sum.has_kernel()) sum.set_name(ShortNameOf(sum.kernel(), data_));
  }
}

void SubjectTimes::Write(
    google::protobuf::RepeatedPtrField<v1::Explorer::SubjectTime>& rows) const {
  for (const auto& [subject, tally] : tallies_) {
    v1::Explorer::SubjectTime& row = *rows.Add();
    row.set_subject(subject);
    row.set_count(tally.count);
    row.set_ns(tally.gpu_ns);
  }
}

}  // namespace brick::explorer
