// What the libFuzzer targets share.
#pragma once

#include <absl/strings/string_view.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "run.pb.h"

namespace brick::fuzz {

// Each target defines it.
void TestOneInput(absl::string_view input);

// Opens the bytes as `brickctl report` opens a file, and analyses what they hold.
void AnalyzeFile(absl::string_view bytes);
// The same for these chunks, with valid markers and checksums.
void AnalyzeChunks(std::vector<v1::Chunk> chunks);
void AnalyzeBatches(const std::vector<v1::Batch>& batches);

// Asks a fatbin, a cubin or PTX text what the relay asks of a module.
void ReadImage(absl::string_view bytes);

}  // namespace brick::fuzz
