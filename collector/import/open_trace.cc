#include "collector/import/open_trace.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <functional>

#include "collector/import/input.h"
#include "collector/import/kineto.h"
#include "collector/trace/chunks.h"
#include "collector/trace/run_writer.h"

namespace brick {
namespace {

constexpr absl::string_view kByteOrderMark = "\xef\xbb\xbf";

struct Recognised {
  File file;
  Input input;
  bool is_run = false;
};

absl::Status Unreadable(const std::string& path, absl::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", reason));
}

absl::StatusOr<Recognised> Recognise(const std::string& path) {
  absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  if (!file.ok()) return file.status();
  absl::StatusOr<Input> input = Input::Open(*file);
  if (!input.ok()) return Unreadable(path, input.status().message());
  if (absl::StartsWith(input->buffered(), kByteOrderMark)) input->Skip(kByteOrderMark.size());

  const absl::string_view head = absl::StripLeadingAsciiWhitespace(input->buffered());
  if (head.empty())
    return Unreadable(path, input->error().empty() ? "it is empty" : input->error());
  const bool is_json = head.front() == '{' || head.front() == '[';
  // The marker is looked for past the first chunk too, which may be damaged.
  if (!is_json && !absl::StrContains(head, kChunkMarker)) {
    return Unreadable(path, "it is neither a brick run nor a PyTorch profiler trace");
  }
  return Recognised{*std::move(file), *std::move(input), !is_json};
}

// A run is read twice, so one from a pipe or a gzip file is copied first.
absl::StatusOr<File> Seekable(Recognised run) {
  if (run.file.IsRegular() && !run.input.is_compressed()) return std::move(run.file);
  absl::StatusOr<File> copy = File::Temporary();
  for (Input& input = run.input; copy.ok() && !input.buffered().empty();) {
    if (!copy->WriteAt(input.Tell(), input.buffered())) return SystemError("cannot make a copy");
    input.Skip(input.buffered().size());
  }
  return copy;
}

absl::StatusOr<RunWriter> Convert(const std::string& path, Input& input,
                                  const std::function<absl::StatusOr<RunWriter>()>& create) {
  absl::StatusOr<RunWriter> writer;
  RunWriter::StreamState stream;
  const absl::Status imported = ImportKineto(input, [&](const v1::Batch& batch) {
    if (batch.sequence() == 1) writer = create();
    if (!writer.ok()) return;
    if (absl::Status status = writer->Append(batch, stream); !status.ok()) writer = status;
  });
  if (!imported.ok()) return Unreadable(path, imported.message());
  return writer;
}

}  // namespace

absl::StatusOr<RunReader> OpenTrace(const std::string& path) {
  absl::StatusOr<Recognised> trace = Recognise(path);
  if (!trace.ok()) return trace.status();
  absl::StatusOr<File> run;
  if (trace->is_run) {
    run = Seekable(*std::move(trace));
  } else {
    absl::StatusOr<RunWriter> writer = Convert(path, trace->input, [] {
      absl::StatusOr<File> file = File::Temporary();
      return file.ok() ? RunWriter::Start(*std::move(file), "a temporary file") : file.status();
    });
    if (!writer.ok()) return writer.status();
    run = std::move(*writer).TakeFile();
  }
  absl::StatusOr<RunReader> reader = run.ok() ? RunReader::Open(*std::move(run)) : run.status();
  if (!reader.ok()) return Unreadable(path, reader.status().message());
  return reader;
}

absl::StatusOr<std::string> ImportTrace(const std::string& path, const std::string& output,
                                        const std::string& writer_name) {
  absl::StatusOr<Recognised> trace = Recognise(path);
  if (!trace.ok()) return trace.status();
  if (trace->is_run) return absl::InvalidArgumentError(path + " is already a brick run");
  const absl::StatusOr<RunWriter> writer =
      Convert(path, trace->input, [&] { return RunWriter::Create(output, writer_name); });
  if (!writer.ok()) return writer.status();
  return writer->path();
}

}  // namespace brick
