#include "proto/restatement.h"

namespace brick {
namespace {

// A program that compiles kernels without end has no end of details. Later ones are stated once.
constexpr size_t kMaxDetailBytes = 4 << 20;

}  // namespace

void Restatement::Observe(const v1::Batch& batch) {
  if (batch.dictionary() != head_.dictionary()) definitions_.clear();
  head_.set_stream(batch.stream());
  head_.set_dictionary(batch.dictionary());
  if (batch.has_process()) *head_.mutable_process() = batch.process();
  if (!batch.definitions().empty()) definitions_.push_back(batch.definitions());
  detail_bytes_ += batch.details().size();
  if (!batch.details().empty() && detail_bytes_ <= kMaxDetailBytes) {
    details_.push_back(batch.details());
  }
}

std::vector<v1::Batch> Restatement::Batches() const {
  std::vector<v1::Batch> batches;
  if (head_.has_process()) batches.push_back(head_);
  const auto add = [&]() -> v1::Batch& {
    v1::Batch& batch = batches.emplace_back();
    batch.set_stream(head_.stream());
    batch.set_dictionary(head_.dictionary());
    return batch;
  };
  for (const std::string& definitions : definitions_) add().set_definitions(definitions);
  for (const std::string& details : details_) add().set_details(details);
  return batches;
}

}  // namespace brick
