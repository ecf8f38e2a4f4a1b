#include "collector/import/open_trace.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "collector/import/input.h"
#include "collector/import/kineto.h"
#include "collector/import/nsys.h"
#include "collector/trace/chunks.h"
#include "collector/trace/run_writer.h"

namespace brick {
namespace {

namespace fs = std::filesystem;

constexpr absl::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr auto kTraceExtensions = std::to_array<absl::string_view>(
    {".pb", ".json", ".gz", ".sqlite", ".sqlite3", ".db", ".nsys-rep", ".qdrep"});

enum class Format { kRun, kKineto, kNsys };

struct Recognised {
  File file;
  Input input;
  Format format;
  bool IsSeekable() const { return file.IsRegular() && !input.is_compressed(); }
};

absl::Status Unreadable(const std::string& path, absl::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", reason));
}

std::string ForShell(const std::string& word) {
  const bool is_plain = std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || absl::StrContains("./_-", c);
  });
  return is_plain ? word : absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

absl::StatusOr<Recognised> Recognise(const std::string& path, const OnProgress& on_progress) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    return Unreadable(path, "it is a folder");
  absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  if (!file.ok()) return file.status();
  absl::StatusOr<Input> input = Input::Open(*file, on_progress);
  if (!input.ok()) return Unreadable(path, input.status().message());
  if (absl::StartsWith(input->buffered(), kByteOrderMark)) input->Skip(kByteOrderMark.size());

  const absl::string_view head = absl::StripLeadingAsciiWhitespace(input->buffered());
  const auto is = [&](Format format) {
    return Recognised{*std::move(file), *std::move(input), format};
  };
  if (absl::StartsWith(head, "SQLite format 3")) return is(Format::kNsys);
  if (absl::StartsWith(head, "NVIDIA Tegra Profiler Report") || path.ends_with(".nsys-rep") ||
      path.ends_with(".qdrep")) {
    return Unreadable(
        path, absl::StrCat(
                  "only Nsight Systems reads its reports. Export it, and give brick the result: ",
                  "nsys export --type sqlite --output ",
                  ForShell(fs::path(path).replace_extension(".sqlite")), " ", ForShell(path)));
  }
  if (head.empty())
    return Unreadable(path, input->error().empty() ? "it is empty" : input->error());
  // The marker is looked for past the first chunk too, which may be damaged. JSON never has it
  // between the tags of its fields, which are control characters.
  const bool starts_as_json = head.front() == '{' || head.front() == '[';
  if (starts_as_json && !absl::StrContains(head, kMarkerField)) return is(Format::kKineto);
  if (absl::StrContains(head, kChunkMarker)) return is(Format::kRun);
  return Unreadable(
      path,
      "it is neither a brick run, nor a PyTorch profiler trace, nor an Nsight Systems export");
}

absl::Status Copy(Input& input, const File& copy) {
  for (; !input.buffered().empty(); input.Skip(input.buffered().size())) {
    if (!copy.WriteAt(input.Tell(), input.buffered())) return SystemError("cannot make a copy");
  }
  return input.is_bomb() ? absl::InvalidArgumentError(input.error()) : absl::OkStatus();
}

// A run is read more than once, so one from a pipe or a gzip file is copied first.
absl::StatusOr<File> Seekable(Recognised run) {
  if (run.IsSeekable()) return std::move(run.file);
  absl::StatusOr<File> copy = File::Temporary();
  if (!copy.ok()) return copy;
  if (absl::Status status = Copy(run.input, *copy); !status.ok()) return status;
  return copy;
}

// SQLite needs a file with a name.
absl::Status ImportDatabase(const std::string& path, Recognised& trace,
                            const BatchBuilder::Sink& sink, const OnProgress& on_progress) {
  if (trace.IsSeekable()) return ImportNsys(path, sink, on_progress);
  std::error_code ignored;
  std::string name = fs::temp_directory_path(ignored) / "brick-XXXXXX";
  const File copy(mkostemp(name.data(), O_CLOEXEC));
  if (copy.fd() < 0) return SystemError("cannot make a copy");
  const absl::Cleanup remove = [&] { unlink(name.c_str()); };
  const absl::Status copied = Copy(trace.input, copy);
  return copied.ok() ? ImportNsys(name, sink, on_progress) : copied;
}

absl::StatusOr<RunWriter> Convert(const std::string& path, Recognised& trace,
                                  const OnProgress& on_progress,
                                  const std::function<absl::StatusOr<RunWriter>()>& create) {
  absl::StatusOr<RunWriter> writer;
  std::map<uint64_t, RunWriter::StreamState> streams;
  const auto sink = [&](const v1::Batch& batch) {
    if (streams.empty()) writer = create();
    RunWriter::StreamState& stream = streams[batch.stream()];
    if (!writer.ok()) return;
    if (absl::Status status = writer->Append(batch, stream); !status.ok()) writer = status;
  };
  const absl::Status imported = trace.format == Format::kNsys
                                    ? ImportDatabase(path, trace, sink, on_progress)
                                    : ImportKineto(trace.input, sink);
  if (!imported.ok()) return Unreadable(path, imported.message());
  return writer;
}

// A report is left out if its export is beside it.
std::vector<std::string> TracesIn(const fs::path& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string extension = entry.path().extension();
    const bool is_exported = extension.ends_with("rep") &&
                             fs::exists(fs::path(entry).replace_extension(".sqlite"), error);
    if ((entry.is_regular_file(error) && std::ranges::count(kTraceExtensions, extension) > 0 &&
         !is_exported) ||
        RecorderFolder::IsOne(entry.path())) {
      paths.push_back(entry.path());
    }
  }
  std::ranges::sort(paths);
  return paths;
}

absl::StatusOr<std::vector<File>> FilesOf(const std::string& path, const OnProgress& on_progress) {
  if (RecorderFolder::IsOne(path)) return RecorderFolder::OpenFiles(path);
  absl::StatusOr<Recognised> trace = Recognise(path, on_progress);
  if (!trace.ok()) return trace.status();
  std::vector<File> files;
  if (trace->format == Format::kRun) {
    absl::StatusOr<File> run = Seekable(*std::move(trace));
    if (!run.ok()) return Unreadable(path, run.status().message());
    files.push_back(*std::move(run));
    return files;
  }
  absl::StatusOr<RunWriter> writer = Convert(path, *trace, on_progress, [] {
    absl::StatusOr<File> file = File::Temporary();
    return file.ok() ? RunWriter::Start(*std::move(file), "a temporary file") : file.status();
  });
  if (!writer.ok()) return writer.status();
  files.push_back(std::move(*writer).TakeFile());
  return files;
}

absl::Status AddInput(const std::string& path, const OnProgress& on_progress, RunFiles& job) {
  absl::StatusOr<std::vector<File>> files = FilesOf(path, on_progress);
  if (!files.ok()) return files.status();
  const absl::Status status = job.Add(*std::move(files), path);
  return status.ok() ? status : Unreadable(path, status.message());
}

}  // namespace

absl::StatusOr<RunReader> OpenTrace(const std::string& path, const OnProgress& on_progress) {
  RunFiles job;
  if (absl::Status status = AddInput(path, on_progress, job); !status.ok()) return status;
  return std::move(job).Finish();
}

absl::StatusOr<RunReader> OpenJob(const std::vector<std::string>& paths,
                                  const OnProgress& on_progress,
                                  const std::function<void(const absl::Status&)>& on_skipped) {
  std::vector<std::pair<std::string, bool>> files;  // Each with whether it must be readable.
  std::set<fs::path> seen;
  std::error_code error;
  for (const std::string& path : paths) {
    const bool is_folder = fs::is_directory(path, error) && !RecorderFolder::IsOne(path);
    for (const std::string& file : is_folder ? TracesIn(path) : std::vector{path}) {
      const fs::path real = fs::canonical(file, error);
      if (error || seen.insert(real).second) files.emplace_back(file, !is_folder);
    }
  }
  RunFiles job;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto tell = [&](double share) {
      if (on_progress)
        on_progress((static_cast<double>(i) + share) / static_cast<double>(files.size()));
    };
    absl::Status status = AddInput(files[i].first, tell, job);
    if (!status.ok() && (files[i].second || files.size() == 1)) return status;
    if (!status.ok()) on_skipped(status);
  }
  if (job.empty()) return Unreadable(paths.front(), "the folder holds no trace that can be read");
  return std::move(job).Finish();
}

absl::StatusOr<std::string> ImportTrace(const std::string& path, const std::string& output,
                                        const std::string& writer_name,
                                        const OnProgress& on_progress) {
  absl::StatusOr<Recognised> trace = Recognise(path, on_progress);
  if (!trace.ok()) return trace.status();
  if (trace->format == Format::kRun)
    return absl::InvalidArgumentError(path + " is already a brick run");
  const absl::StatusOr<RunWriter> writer = Convert(path, *trace, on_progress, [&] {
    return RunWriter::Create(output, writer_name, /*umask=*/0077);
  });
  if (!writer.ok()) return writer.status();
  return writer->path();
}

}  // namespace brick
