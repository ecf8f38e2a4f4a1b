// A Run whose frames are not yet compressed, so that a change reaches the columns inside them.
#include <zstd.h>

#include "fuzz.h"

namespace {

void Pack(std::string& plain) {
  if (plain.empty()) return;
  std::string frame(ZSTD_compressBound(plain.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), plain.data(), plain.size(), 1));
  plain = std::move(frame);
}

}  // namespace

void brick::fuzz::TestOneInput(absl::string_view input) {
  v1::Run run;
  if (!run.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  for (v1::Chunk& chunk : *run.mutable_chunks()) {
    if (chunk.has_code()) Pack(*chunk.mutable_code()->mutable_content());
    if (!chunk.has_batch()) continue;
    v1::Batch& batch = *chunk.mutable_batch();
    Pack(*batch.mutable_definitions());
    Pack(*batch.mutable_events());
    Pack(*batch.mutable_details());
  }
  AnalyzeChunks({run.chunks().begin(), run.chunks().end()});
}
