#include "collector/service/relay/origin_tracker.h"

#include <tuple>
#include <utility>

#include "collector/code/bytes.h"
#include "dataflow.pb.h"
#include "inject/ring/transfer.h"

namespace brick::relay {
namespace {

// Over all kernels. They fit in one dictionary, so a steady job states each set once. Further sets
// of a shape may take only half, which leaves room for the first set of later kernels.
constexpr size_t kMaxSets = 1 << 16;
constexpr size_t kMaxSetBytes = kLargeArgumentBytes * 3 / 4;

constexpr size_t kMaxFunctions = 1 << 17;

v1::Invocation AddressesOf(const ring::Transfer& transfer) {
  v1::Invocation content;
  content.set_destination(transfer.destination.address);
  content.set_source(transfer.source.address);
  if (transfer.rows <= 1 && transfer.slices <= 1) return content;
  v1::Pitches pitches;
  pitches.set_row_bytes(transfer.row_bytes);
  pitches.set_rows(transfer.rows);
  pitches.set_slices(transfer.slices);
  for (const auto& [side, out] : {std::pair(transfer.destination, pitches.mutable_destination()),
                                  std::pair(transfer.source, pitches.mutable_source())}) {
    out->set_row(side.row_pitch);
    out->set_slice(side.slice_pitch);
  }
  content.set_arguments(pitches.SerializeAsString());
  return content;
}

}  // namespace

EntryId Invocation::IdIn(DictionaryWriter& dictionary) {
  if (std::exchange(dictionary_number_, dictionary.number()) != dictionary.number()) {
    content_.set_name(name_->empty() ? 0 : static_cast<uint32_t>(dictionary.StringId(*name_)));
    id_ = dictionary.InvocationId(content_);
  }
  return id_;
}

void OriginTracker::AddFunction(const ring::Function& record, std::string_view text) {
  if (functions_.contains(record.id)) return;
  Function function;
  function.layout.set_module(record.module);
  const v1::Invocation bare = function.layout;
  for (uint32_t i = 0; i < record.parameter_count && text.size() >= sizeof(ring::Parameter); ++i) {
    const auto parameter = code::ReadAt<ring::Parameter>({text.data(), text.size()}, 0);
    function.layout.add_offsets(parameter.offset);
    function.layout.add_sizes(parameter.size);
    text.remove_prefix(sizeof(parameter));
  }
  function.name = std::make_shared<std::string>(text);
  function.bare = std::make_shared<Invocation>(function.name, bare);
  v1::Invocation over_limit = bare;
  over_limit.set_over_limit(true);
  function.over_limit = std::make_shared<Invocation>(function.name, over_limit);
  if (!text.empty()) {
    requested_names_.insert(absl::Hash<std::string>()(*function.name));
    worker_.FindKernel(*function.name, record.module);
  } else {
    worker_.FindKernelsAgain();
  }
  functions_[record.id] = std::move(function);
  function_order_.push_back(record.id);
  if (function_order_.size() > kMaxFunctions) {
    functions_.erase(function_order_.front());
    function_order_.pop_front();
  }
}

void OriginTracker::AddKernelName(const std::string& name) {
  if (requested_names_.size() > kMaxFunctions) return;
  if (requested_names_.insert(absl::Hash<std::string>()(name)).second) worker_.FindKernel(name, 0);
}

const std::shared_ptr<Invocation>& OriginTracker::InvocationOf(const ring::Origin& origin,
                                                               std::string_view arguments) {
  size_t key = 0;
  const bool is_transfer = origin.function == ring::Transfer::kFunction;
  if (origin.has_arguments != 0 || is_transfer) {
    using Key = std::tuple<uint64_t, uint32_t, absl::string_view>;
    key = absl::Hash<Key>()(
        {origin.function, uint32_t{origin.shape}, {arguments.data(), arguments.size()}});
    if (const auto known = sets_.find(key); known != sets_.end()) return known->second;
  }
  if (is_transfer && arguments.size() == sizeof(ring::Transfer) && Admit("", 0)) {
    const auto transfer = code::ReadAt<ring::Transfer>({arguments.data(), arguments.size()}, 0);
    return sets_[key] =
               std::make_shared<Invocation>(std::make_shared<std::string>(), AddressesOf(transfer));
  }
  const auto function = functions_.find(origin.function);
  if (function == functions_.end()) return none_;
  if (origin.is_over_limit) return function->second.over_limit;
  if (origin.has_arguments == 0) return function->second.bare;
  if (!Admit(*function->second.name, origin.shape)) return function->second.over_limit;
  v1::Invocation content = function->second.layout;
  content.set_arguments(arguments.data(), arguments.size());
  set_bytes_ += content.ByteSizeLong();
  return sets_[key] = std::make_shared<Invocation>(function->second.name, std::move(content));
}

// Whether a new set is kept.
bool OriginTracker::Admit(const std::string& kernel, uint32_t shape) {
  const auto has_room = [&](size_t share) {
    return sets_.size() < kMaxSets / share && set_bytes_ < kMaxSetBytes / share;
  };
  if (all_arguments_) {
    if (has_room(1)) return true;
    sets_.clear();
    set_bytes_ = 0;
    return true;
  }
  if (!has_room(1)) return false;
  size_t& count = set_counts_[{absl::Hash<std::string>()(kernel), shape}];
  if (count == ring::Origin::kSetsPerShape || (count > 0 && !has_room(2))) return false;
  ++count;
  return true;
}

}  // namespace brick::relay
