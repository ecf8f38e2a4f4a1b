// Builds runs by hand, and reads them back.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "collector/analysis/report/analyze.h"
#include "collector/trace/import/open_trace.h"
#include "collector/trace/model/batch_builder.h"
#include "collector/trace/run_writer.h"

namespace brick {

class InTemporaryFolder : public testing::Test {
 protected:
  InTemporaryFolder() {
    std::string pattern = testing::TempDir() + "brick-XXXXXX";
    std::filesystem::current_path(mkdtemp(pattern.data()));
  }
  ~InTemporaryFolder() override {
    const std::filesystem::path folder = std::filesystem::current_path();
    std::filesystem::current_path(previous_);
    std::filesystem::remove_all(folder);
  }

 private:
  std::filesystem::path previous_ = std::filesystem::current_path();
};

inline std::string ReadFile(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

inline v1::Report ReportOn(const std::string& path) {
  const absl::StatusOr<RunReader> run = OpenTrace(path);
  EXPECT_TRUE(run.ok()) << run.status();
  return run.ok() ? Analyze(*run) : v1::Report();
}

inline v1::Report ReportOnBytes(const std::string& bytes) {
  std::ofstream("input") << bytes;
  return ReportOn("input");
}

// One process's batches.
class Recording {
 public:
  void AddLaunch(int64_t correlation, int64_t time_ns, const std::vector<std::string>& path,
                 const char* call = "cudaLaunchKernel") {
    EntryId scope = 0;
    for (const std::string& name : path) scope = builder.dictionary().ScopeId(scope, name, "");
    builder.events().calls.push_back({.start_ns = time_ns,
                                      .end_ns = time_ns + 1,
                                      .scope = scope,
                                      .name = builder.dictionary().StringId(call),
                                      .correlation = correlation});
  }

  // An empty name makes it a copy.
  void AddWork(int64_t correlation, int64_t start_ns, int64_t end_ns, const std::string& name) {
    v1::Shape shape;
    shape.set_type(name.empty() ? v1::Shape::TYPE_COPY : v1::Shape::TYPE_KERNEL);
    shape.set_name(static_cast<uint32_t>(builder.dictionary().StringId(name)));
    builder.events().works.push_back({.start_ns = start_ns,
                                      .end_ns = end_ns,
                                      .shape = builder.dictionary().ShapeId(shape),
                                      .correlation = correlation});
  }

  void End() {
    builder.progress().set_state(end_state);
    builder.Cut();
  }

  // Ends the process, and writes run.pb.
  void Write(uint64_t segment_bytes = UINT64_MAX) {
    End();
    absl::StatusOr<RunWriter> writer = RunWriter::Create("run.pb", "test");
    ASSERT_TRUE(writer.ok());
    writer->set_segment_bytes(segment_bytes);
    std::map<uint64_t, RunWriter::StreamState> streams;
    for (const v1::Batch& batch : batches)
      ASSERT_TRUE(writer->Append(batch, streams[batch.stream()]).ok());
    ASSERT_TRUE(writer->Close().ok());
  }

  v1::Report Report() {
    Write();
    return ReportOn("run.pb");
  }

  v1::Progress::State end_state = v1::Progress::STATE_EXITED;
  std::vector<v1::Batch> batches;
  BatchBuilder builder{[this](v1::Batch batch) { batches.push_back(std::move(batch)); }};
};

// The row with this path, or an empty one.
inline v1::Report::Brick BrickAt(const v1::Report& report, const std::vector<std::string>& path) {
  for (const v1::Report::Brick& brick : report.bricks()) {
    if (std::equal(path.begin(), path.end(), brick.path().begin(), brick.path().end()))
      return brick;
  }
  return {};
}

}  // namespace brick
