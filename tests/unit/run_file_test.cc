#include <fcntl.h>
#include <gmock/gmock.h>

#include "collector/trace/chunks.h"
#include "recording.h"

namespace brick {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

class RunFile : public InTemporaryFolder {
 protected:
  static constexpr int64_t kBatches = 10;

  // A kernel in each batch. Only the first batch defines their names.
  RunFile() {
    recording_.builder.mutable_process().set_pid(42);
    for (int64_t i = 1; i <= kBatches; ++i) {
      recording_.AddLaunch(i, 100 * i, {"brick"});
      recording_.AddWork(i, 100 * i + 10, 100 * i + 20, "kernel");
      recording_.builder.Cut();
    }
  }

  static std::vector<StoredChunk> Chunks(const std::string& path) {
    const File file = *File::Open(path, O_RDONLY);
    std::vector<StoredChunk> chunks;
    while (auto next = ReadChunk(file, chunks.empty() ? 0 : chunks.back().end))
      chunks.push_back(*next);
    return chunks;
  }

  Recording recording_;
};

TEST_F(RunFile, IsOneProtobufMessage) {
  recording_.Write();
  v1::Run run;
  ASSERT_TRUE(run.ParseFromString(ReadFile("run.pb")));
  EXPECT_EQ(run.chunks_size(), kBatches + 3);
  EXPECT_TRUE(run.chunks(kBatches + 2).has_end());
  EXPECT_EQ(run.chunks(0).segment().format_version(), 1);
}

TEST_F(RunFile, ALaterSegmentReadsAlone) {
  recording_.Write(/*segment_bytes=*/300);
  std::vector<uint64_t> starts;
  for (const StoredChunk& stored : Chunks("run.pb")) {
    if (stored.chunk.has_segment()) starts.push_back(stored.offset);
  }
  ASSERT_GE(starts.size(), 3);
  EXPECT_EQ(ReportOn("run.pb").totals().kernel_count(), kBatches);

  const v1::Report report =
      ReportOnBytes(ReadFile("run.pb").substr(starts[1], starts[2] - starts[1]));
  ASSERT_EQ(report.kernels_size(), 1);
  EXPECT_EQ(report.kernels(0).name(), "kernel");
  EXPECT_EQ(BrickAt(report, {"brick"}).gpu_ns(), report.totals().kernel_ns());
  EXPECT_EQ(report.processes(0).pid(), 42);
  EXPECT_FALSE(report.quality().complete());
}

TEST_F(RunFile, AnyDamagedByteCostsOneChunkAndIsReported) {
  recording_.Write();
  const std::string whole = ReadFile("run.pb");
  EXPECT_TRUE(ReportOn("run.pb").quality().complete());
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    const v1::Report report = ReportOnBytes(damaged);
    ASSERT_GE(report.totals().kernel_count(), kBatches - 1) << at;
    ASSERT_FALSE(report.quality().complete()) << at;
    ASSERT_THAT(report.quality().warnings(), Contains(HasSubstr("The file"))) << at;
  }
  EXPECT_EQ(ReportOnBytes("{" + whole.substr(1)).totals().kernel_count(), kBatches);
}

TEST_F(RunFile, ALostBatchIsNotBlamedOnAnotherProfiler) {
  recording_.AddLaunch(kBatches + 1, 5000, {});
  recording_.builder.Cut();
  recording_.AddWork(kBatches + 1, 5010, 5020, "kernel");
  recording_.builder.Cut();
  recording_.Write();
  std::string bytes = ReadFile("run.pb");
  bytes[Chunks("run.pb")[kBatches + 2].end - 1] ^= 1;
  const v1::Report report = ReportOnBytes(bytes);
  EXPECT_EQ(report.quality().no_record(), 1);
  EXPECT_THAT(report.quality().warnings(), Contains(HasSubstr("1 batch of events is missing")));
  EXPECT_THAT(report.quality().warnings(), Not(Contains(HasSubstr("torch.profiler"))));
}

TEST_F(RunFile, CutAtAnyByteItGivesEveryWholeBatch) {
  recording_.Write();
  const std::string whole = ReadFile("run.pb");
  const std::vector<StoredChunk> chunks = Chunks("run.pb");
  for (size_t size = 0; size < chunks[0].end; ++size) {
    std::ofstream("short.pb") << whole.substr(0, size);
    ASSERT_FALSE(OpenTrace("short.pb").ok()) << size;
  }
  for (size_t size = chunks[0].end + 1; size < whole.size(); ++size) {
    const auto whole_chunks =
        std::count_if(chunks.begin(), chunks.end(), [&](auto& chunk) { return chunk.end <= size; });
    const v1::Report report = ReportOnBytes(whole.substr(0, size));
    ASSERT_EQ(report.totals().kernel_count(), std::min<int64_t>(whole_chunks - 1, kBatches))
        << size;
    ASSERT_FALSE(report.quality().complete()) << size;
    ASSERT_THAT(report.quality().warnings(), Contains(testing::ContainsRegex("cut off|no end")))
        << size;
    ASSERT_THAT(report.quality().warnings(), Not(Contains(HasSubstr("Nothing was captured"))))
        << size;
  }
}

TEST_F(RunFile, SkipsUnknownRecordsAndRefusesANewerFormat) {
  recording_.Write();
  v1::Chunk chunk;
  chunk.GetReflection()->MutableUnknownFields(&chunk)->AddLengthDelimited(99, "a later kind");
  EXPECT_TRUE(ReportOnBytes(ReadFile("run.pb") + FrameChunk(chunk)).quality().complete());

  chunk.mutable_segment()->set_format_version(2);
  std::ofstream("newer.pb") << FrameChunk(chunk);
  EXPECT_THAT(std::string(OpenTrace("newer.pb").status().message()), HasSubstr("format version 2"));
}

TEST_F(RunFile, ARetryAfterReopeningStoresNothingTwice) {
  recording_.End();
  const auto any = [](const RunIndex&) { return true; };
  {
    RunWriter writer = *RunWriter::Create("run.pb", "test");
    RunWriter::StreamState stream;
    for (size_t i = 0; i < 4; ++i) ASSERT_TRUE(writer.Append(recording_.batches[i], stream).ok());

    EXPECT_FALSE(RunWriter::Reopen("run.pb", any).ok());
  }
  std::ofstream("run.pb", std::ios::app) << "half a chunk";
  EXPECT_FALSE(RunWriter::Reopen("run.pb", [](const RunIndex&) { return false; }).ok());
  RunWriter writer = *RunWriter::Reopen("run.pb", any);
  EXPECT_EQ(writer.LastSequence(recording_.builder.stream()), 4);
  RunWriter::StreamState stream;
  for (const v1::Batch& batch : recording_.batches) ASSERT_TRUE(writer.Append(batch, stream).ok());
  ASSERT_TRUE(writer.Close().ok());

  const std::vector<StoredChunk> chunks = Chunks("run.pb");
  EXPECT_EQ(std::count_if(chunks.begin(), chunks.end(),
                          [](auto& c) { return c.chunk.batch().sequence() > 0; }),
            kBatches + 1);
  const v1::Report report = ReportOn("run.pb");
  EXPECT_EQ(report.totals().kernel_count(), kBatches);
  EXPECT_TRUE(report.quality().complete());
}

TEST_F(RunFile, OlderFilesAreRenamedAndALockedOneIsLeftAlone) {
  std::ofstream("run.pb") << "oldest";
  std::ofstream("run.1.pb") << "unrelated";
  const RunWriter first = *RunWriter::Create("run.pb", "host.1");
  EXPECT_EQ(first.path(), "run.pb");
  EXPECT_EQ(ReadFile("run.1.pb"), "unrelated");
  EXPECT_EQ(ReadFile("run.2.pb"), "oldest");
  EXPECT_EQ(RunWriter::Create("run.pb", "host.2")->path(), "run.host.2.pb");
  EXPECT_TRUE(first.IsAtItsPath());
  EXPECT_FALSE(RunWriter::Create("/dev/null", "host.3").ok());
}

TEST_F(RunFile, AProcessInTwoFilesCountsEachBatchOnce) {
  recording_.End();
  const auto write = [&](const char* path, size_t first, size_t end) {
    RunWriter writer = *RunWriter::Create(path, "test");
    RunWriter::StreamState stream;
    for (size_t i = first; i < end; ++i)
      ASSERT_TRUE(writer.Append(recording_.batches[i], stream).ok());
    ASSERT_TRUE(writer.Close().ok());
  };
  write("early.pb", 0, 6);
  write("late.pb", 4, recording_.batches.size());
  const v1::Report report = Analyze(*OpenJob({"late.pb", "early.pb"}));
  EXPECT_EQ(report.processes_size(), 1);
  EXPECT_EQ(BrickAt(report, {"brick"}).kernels(0).count(), kBatches);
  EXPECT_TRUE(report.quality().complete());
}

TEST_F(RunFile, ARecorderKeepsItsSizeAndIsAlwaysARun) {
  const Retention retention{.bytes = 8 << 10};
  for (int64_t i = kBatches + 1; i <= 300; ++i) {
    recording_.AddLaunch(i, 100 * i, {"brick"});
    recording_.AddWork(i, 100 * i + 10, 100 * i + 20, "kernel");
    recording_.builder.Cut();
  }
  recording_.End();
  std::ofstream("run.pb") << "older";
  std::optional<RunWriter> writer = *RunWriter::Create("run.pb", "test", 0, retention);
  EXPECT_EQ(ReadFile("run.1.pb"), "older");
  RunWriter::StreamState stream;
  for (const v1::Batch& batch : recording_.batches) {
    if (batch.sequence() == 150) {
      const uint64_t run_id = writer->run_id();
      writer.reset();
      writer = *RunWriter::Resume("run.pb", run_id, 0, retention);
      ASSERT_EQ(writer->LastSequence(batch.stream()), 149);
    }
    ASSERT_TRUE(writer->Append(batch, stream).ok());
    uint64_t bytes = 0;
    for (const auto& file : std::filesystem::directory_iterator("run.pb"))
      bytes += file.file_size();
    ASSERT_LE(bytes, retention.bytes);
    const v1::Report report = ReportOn("run.pb");
    ASSERT_GE(report.totals().kernel_count(),
              std::min<int64_t>(20, static_cast<int64_t>(batch.sequence())));
    ASSERT_EQ(BrickAt(report, {"brick"}).gpu_ns(), report.totals().kernel_ns());
  }
  ASSERT_TRUE(writer->Close().ok());
  const v1::Report report = ReportOn("run.pb");
  EXPECT_LT(report.totals().kernel_count(), 150);
  EXPECT_TRUE(report.quality().complete());
  EXPECT_THAT(report.quality().warnings(), Contains(HasSubstr("flight recorder")));
  EXPECT_EQ(RunWriter::Create("run.pb", "other")->path(), "run.other.pb");
  writer.reset();
  EXPECT_EQ(RunWriter::Create("run.pb", "test")->path(), "run.pb");
  EXPECT_EQ(ReportOn("run.2.pb").totals().kernel_count(), report.totals().kernel_count());
}

}  // namespace
}  // namespace brick
