#include "proto/restatement.h"

namespace brick {

void Restatement::Observe(const v1::Batch& batch) {
  if (batch.dictionary() != head_.dictionary()) definitions_.clear();
  head_.set_stream(batch.stream());
  head_.set_dictionary(batch.dictionary());
  if (batch.has_process()) *head_.mutable_process() = batch.process();
  if (!batch.definitions().empty()) definitions_.push_back(batch.definitions());
}

std::vector<v1::Batch> Restatement::Batches() const {
  std::vector<v1::Batch> batches;
  if (head_.has_process()) batches.push_back(head_);
  for (const std::string& definitions : definitions_) {
    v1::Batch& batch = batches.emplace_back();
    batch.set_stream(head_.stream());
    batch.set_dictionary(head_.dictionary());
    batch.set_definitions(definitions);
  }
  return batches;
}

}  // namespace brick
