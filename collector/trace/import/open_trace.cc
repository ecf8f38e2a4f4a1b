#include "collector/trace/import/open_trace.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "collector/trace/import/archive.h"
#include "collector/trace/import/job_choice.h"
#include "collector/trace/import/trace_file.h"
#include "collector/trace/kept_files.h"
#include "collector/trace/run_files.h"
#include "collector/trace/summary_chunk.h"

namespace brick {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestPacking = 3;

absl::Status Unreadable(const std::string& path, absl::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", reason));
}

// Not a hidden file, such as macOS adds to archives, nor a packed log, nor TensorFlow's protobufs.
bool IsNamedLikeATrace(const std::string& path) {
  static const auto& trace = *new RE2(
      R"((?i)\.(pb|json|sqlite3?|db|nsys-rep|qdrep|nvvp|nvprof|zip|tar|tgz|gz|zstd?|xz|bz2)$)");
  static const auto& other = *new RE2(
      R"((?i)^\.|\.(txt|log|out|err|csv|jsonl|ya?ml|html|pt|pth|pkl|pickle)\.(gz|zstd?|xz|bz2|tar)$|)"
      R"((\.xplane|^saved_model)\.pb$)");
  const std::string name = fs::path(path).filename();
  return RE2::PartialMatch(name, trace) && !RE2::PartialMatch(name, other);
}

bool IsPlainFolder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) && !RecorderFolder::IsOne(path);
}

// An Nsight Systems report is left out if its export is beside it. A folder that cannot be listed
// is added itself, and then fails as a file would.
void ListTraces(const fs::path& folder, std::set<fs::path>& seen, std::vector<std::string>& paths) {
  std::error_code error;
  std::set<fs::path> entries;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    entries.insert(entry->path());
  if (error) paths.push_back(folder);
  for (const fs::path& path : entries) {
    const bool is_exported = path.extension().string().ends_with("rep") &&
                             entries.contains(fs::path(path).replace_extension(".sqlite"));
    if (path.filename().string().starts_with('.') || is_exported || fs::is_other(path, error))
      continue;
    const bool is_folder = IsPlainFolder(path);
    if (!is_folder && !IsNamedLikeATrace(path) && !RecorderFolder::IsOne(path)) continue;
    if (const fs::path real = fs::canonical(path, error); !error && !seen.insert(real).second)
      continue;
    is_folder ? ListTraces(path, seen, paths) : paths.push_back(path);
  }
}

absl::StatusOr<File> OpenInputFile(const std::string& path) {
  absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  if (file.ok()) return file;
  return absl::InvalidArgumentError(
      absl::StripPrefix(file.status().message(), "cannot read " + path + ": "));
}

// Reads each trace into run files, and then joins those of one job.
class JobReader {
 public:
  explicit JobReader(std::optional<StoredPart> answer) : answer_(answer) {}

  // Fails only for an input that the user named.
  absl::Status Add(const std::string& path, bool was_named, const OnProgress& on_progress) {
    const size_t inputs = inputs_.size();
    const size_t failures = failures_.size();
    struct stat file {};
    written_ns_ = stat(path.c_str(), &file) == 0
                      ? file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec
                      : INT64_MAX;
    NoteFailure(path, AddPath({.name = path, .was_named = was_named}, on_progress));
    if (!was_named || inputs_.size() > inputs) return absl::OkStatus();
    return failures_.size() > failures ? failures_.back().Error()
                                       : Unreadable(path, "it holds no trace");
  }

  absl::StatusOr<RunReader> Finish(const std::string& first_path, bool is_folder) && {
    int64_t start_ns = INT64_MIN;
    if (inputs_.size() + failures_.size() > 1) {
      if (absl::Status status = DescribeInputs(); !status.ok()) return status;
      start_ns = ChooseJob(inputs_);
    }
    if (inputs_.empty()) {
      return failures_.size() == 1
                 ? failures_[0].Error()
                 : Unreadable(first_path, "the folder holds no trace that can be read");
    }
    RunFiles job(ShareAProcess(inputs_) ? RunFiles::kIgnored
                 : !answer_             ? RunFiles::kChecked
                 : inputs_.size() > 1   ? RunFiles::kBlind
                                        : RunFiles::kTrusted);
    std::vector<LeftOutInput> left_out;
    for (const Failure& failure : failures_) {
      // A file that was written long before the job started is of an earlier one.
      const bool is_of_the_job =
          start_ns < kLargestSkewNs || failure.written_ns >= start_ns - kLargestSkewNs;
      left_out.push_back({failure.name, std::string(failure.status.message()),
                          is_of_the_job && !absl::IsNotFound(failure.status)});
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const JobInput& input = inputs_[i];
      if (!input.why_left_out.empty()) {
        left_out.push_back({input.name, input.why_left_out});
        continue;
      }
      // It is what a later job left, or a rank, that failed before its first event.
      if (input.is_empty && start_ns != INT64_MIN) {
        left_out.push_back({input.name, "it holds no events", input.written_ns >= start_ns});
        continue;
      }
      for (const JobInput::Process& process : input.processes) {
        if (process.is_repeated) job.LeaveOut(process.stream);
      }
      if (const absl::Status status = job.Add(parts_[i], input.name); !status.ok())
        return Unreadable(input.name, status.message());
    }
    return std::move(job).Finish(std::move(left_out), is_folder || inputs_.size() > 1);
  }

 private:
  struct Failure {
    absl::Status Error() const { return Unreadable(name, status.message()); }

    std::string name;
    absl::Status status;
    int64_t written_ns = INT64_MAX;
  };

  void NoteFailure(const std::string& name, const absl::Status& status) {
    if (!status.ok()) failures_.push_back({name, status, written_ns_});
  }

  absl::Status AddPath(JobInput input, const OnProgress& on_progress) {
    if (IsPlainFolder(input.name)) return absl::InvalidArgumentError("it cannot be listed");
    if (RecorderFolder::IsOne(input.name)) {
      absl::StatusOr<std::vector<File>> files = RecorderFolder::OpenFiles(input.name);
      if (!files.ok()) return files.status();
      AwaitHistory(files->back());
      std::vector<File> kept = KeptFiles::Open(input.name);
      files->insert(files->end() - 1, std::make_move_iterator(kept.begin()),
                    std::make_move_iterator(kept.end()));
      return Keep(std::move(input), *std::move(files));
    }
    absl::StatusOr<File> file = OpenInputFile(input.name);
    if (file.ok() && answer_) AwaitPart(*answer_, *file);
    return file.ok() ? AddFile(std::move(input), *std::move(file), 0, on_progress) : file.status();
  }

  absl::Status AddFile(JobInput input, File file, int depth, const OnProgress& on_progress) {
    absl::StatusOr<TraceFile> trace =
        TraceFile::Recognise(std::move(file), input.name, on_progress);
    if (!trace.ok()) return trace.status();
    const TraceFile::Format format = trace->format();
    std::vector<File> run;
    if (format == TraceFile::Format::kRun || format == TraceFile::Format::kArchive) {
      absl::StatusOr<File> content = std::move(*trace).Seekable();
      if (!content.ok()) return content.status();
      if (format == TraceFile::Format::kArchive)
        return AddArchive(input, *content, depth, on_progress);
      run.push_back(*std::move(content));
    } else {
      absl::StatusOr<RunWriter> writer = trace->Convert(on_progress, [] {
        absl::StatusOr<File> copy = File::Temporary();
        return copy.ok() ? RunWriter::Start(*std::move(copy), "a temporary file") : copy.status();
      });
      if (!writer.ok()) return writer.status();
      input.is_converted = true;
      run.push_back(std::move(*writer).TakeFile());
    }
    return Keep(std::move(input), std::move(run));
  }

  absl::Status AddArchive(const JobInput& input, const File& archive, int depth,
                          const OnProgress& on_progress) {
    if (depth == kDeepestPacking)
      return absl::InvalidArgumentError("it is packed too many times over");
    std::map<std::string, std::map<std::string, File>> recorders;  // By folder, and by name.
    absl::Status status =
        Unpack(archive, IsNamedLikeATrace, [&](const std::string& member, File file) {
          const JobInput inner =
              member.empty() ? input : JobInput{.name = input.name + "/" + member};
          if (RecorderFolder::NamesAPart(fs::path(member).filename())) {
            recorders[fs::path(inner.name).parent_path()].emplace(member, std::move(file));
          } else {
            NoteFailure(inner.name, AddFile(inner, std::move(file), depth + 1, on_progress));
          }
        });
    for (auto& [folder, parts] : recorders) {
      std::vector<File> files;
      for (auto& [name, file] : parts) files.push_back(std::move(file));
      // The file with the PTX sorts first by name, and must follow the files with events.
      std::ranges::rotate(files, files.begin() + 1);
      NoteFailure(folder, Keep({.name = folder}, std::move(files)));
    }
    return status;
  }

  absl::Status Keep(JobInput input, std::vector<File> files) {
    std::vector<RunPart> parts;
    for (File& file : files) {
      absl::StatusOr<RunPart> part = pool_.Keep(std::move(file));
      if (!part.ok()) return part.status();
      parts.push_back(*std::move(part));
    }
    input.written_ns = written_ns_;
    inputs_.push_back(std::move(input));
    parts_.push_back(std::move(parts));
    return absl::OkStatus();
  }

  // Removes those that are no intact run.
  absl::Status DescribeInputs() {
    for (size_t i = inputs_.size(); i-- > 0;) {
      RunFiles alone(answer_ ? RunFiles::kBlind : RunFiles::kTrusted);
      const absl::Status status = alone.Add(parts_[i], inputs_[i].name);
      if (status.ok()) {
        inputs_[i].Describe(std::move(alone).Finish().index());
        continue;
      }
      failures_.push_back({inputs_[i].name, status});
      if (inputs_[i].was_named) return failures_.back().Error();
      inputs_.erase(inputs_.begin() + static_cast<ptrdiff_t>(i));
      parts_.erase(parts_.begin() + static_cast<ptrdiff_t>(i));
    }
    return absl::OkStatus();
  }

  const std::optional<StoredPart> answer_;
  FilePool pool_;
  std::vector<JobInput> inputs_;
  std::vector<std::vector<RunPart>> parts_;  // By input.
  std::vector<Failure> failures_;
  int64_t written_ns_ = 0;  // Of the file that is being added.
};

// Unpacks an archive that holds one trace.
absl::StatusOr<TraceFile> RecogniseOne(absl::StatusOr<File> file, const std::string& path,
                                       const OnProgress& on_progress) {
  for (int depth = 0; file.ok(); ++depth) {
    absl::StatusOr<TraceFile> trace =
        TraceFile::Recognise(std::exchange(*file, File()), path, on_progress);
    if (!trace.ok() || trace->format() != TraceFile::Format::kArchive) return trace;
    if (depth == kDeepestPacking)
      return absl::InvalidArgumentError("it is packed too many times over");
    const absl::StatusOr<File> archive = std::move(*trace).Seekable();
    if (!archive.ok()) return archive.status();
    int members = 0;
    absl::Status status =
        Unpack(*archive, IsNamedLikeATrace, [&](const std::string& /*name*/, File member) {
          ++members;
          file = std::move(member);
        });
    if (!status.ok()) return status;
    if (members != 1)
      return absl::InvalidArgumentError(
          absl::StrCat("it holds ", members, " traces, and import takes one"));
  }
  return file.status();
}

}  // namespace

absl::StatusOr<RunReader> OpenTrace(const std::string& path, const OnProgress& on_progress) {
  if (IsPlainFolder(path)) return Unreadable(path, "it is a folder");
  return OpenJob({path}, on_progress);
}

absl::StatusOr<RunReader> OpenJob(const std::vector<std::string>& paths,
                                  const OnProgress& on_progress, std::optional<StoredPart> answer) {
  std::vector<std::string> files;
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    std::error_code error;
    if (const fs::path real = fs::canonical(path, error); !error && !seen.insert(real).second)
      continue;
    IsPlainFolder(path) ? ListTraces(path, seen, files) : files.push_back(path);
  }
  const std::set<std::string> named(paths.begin(), paths.end());
  JobReader job(files.size() == 1 || answer == StoredPart::kSummary ? answer : std::nullopt);
  for (size_t i = 0; i < files.size(); ++i) {
    const auto tell = [&](double share) {
      if (on_progress)
        on_progress((static_cast<double>(i) + share) / static_cast<double>(files.size()));
    };
    if (absl::Status status = job.Add(files[i], named.contains(files[i]), tell); !status.ok())
      return status;
  }
  return std::move(job).Finish(paths.front(), std::ranges::any_of(paths, IsPlainFolder));
}

absl::StatusOr<std::string> ImportTrace(const std::string& path, const std::string& output,
                                        const std::string& writer_name,
                                        const OnProgress& on_progress) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    return Unreadable(path, "it is a folder");
  absl::StatusOr<TraceFile> trace = RecogniseOne(OpenInputFile(path), path, on_progress);
  if (!trace.ok()) return Unreadable(path, trace.status().message());
  if (trace->format() == TraceFile::Format::kRun)
    return absl::InvalidArgumentError(path + " is already a brick run");
  bool was_read = false;
  const absl::StatusOr<RunWriter> writer = trace->Convert(on_progress, [&] {
    was_read = true;
    return RunWriter::Create(output, writer_name, /*umask=*/0077);
  });
  if (!writer.ok()) return was_read ? writer.status() : Unreadable(path, writer.status().message());
  return writer->path();
}

}  // namespace brick
