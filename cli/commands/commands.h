// brickctl's subcommands, each in a file of its name. They return the exit status.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "cli/text/style.h"
#include "collector/trace/run_reader.h"
#include "collector/tree/tree.h"

namespace brick::cli {

inline constexpr int kBadInput = 2;

// Prints the error as one line, and returns kBadInput.
int Fail(const absl::Status& status);
void Warn(const std::string& message);
// For a result that has no warnings of its own.
void WarnOfLosses(const RunReader& run);

// Returns 0, or kBadInput after saying that it could not be written.
int Print(const std::string& text, int fd);

struct ReportOptions {
  std::vector<std::string> files = {"run.pb"};
  std::string format = "text";
  bool json = false;
  std::vector<std::string> sections;
  std::optional<size_t> top;
  std::string rules;
  std::string step_name;
  std::string from;
  std::string to;
  std::string steps;
  std::vector<uint32_t> devices;
  std::string brick;
  std::string kernel;
  double min_us = 0;
  std::optional<double> peak_tflops;
  std::optional<double> peak_gb_per_s;
};
int Report(const ReportOptions& options);
struct HtmlOptions {
  std::string output;
  int64_t max_events = 1'200'000;
};
int ReportHtml(const ReportOptions& options, const HtmlOptions& html);
int Roofline(const ReportOptions& options, const std::string& svg_path);
absl::StatusOr<v1::Report> ReadReport(const ReportOptions& options);
Style StyleOf(const ReportOptions& options, int fd);
// `options.files` are only its title.
int PrintReport(const v1::Report& report, const ReportOptions& options, int fd);

struct TreeOptions {
  std::string file = "run.pb";
  TreeRequest request;
  bool ascii = false;
  bool json = false;
  bool dot = false;
};
int Tree(const TreeOptions& options);

struct SourceOptions {
  std::string kernel;
  std::string file = "run.pb";
  bool has_file = false;
  bool ptx = false;
  bool all = false;
  bool json = false;
};
int Source(SourceOptions options);

struct PtxOptions {
  std::string file;
  std::string kernel;  // With none, the file's kernels are listed.
  std::string grid;
  std::string block;
  std::string cluster;
  std::vector<std::string> arguments;
  bool json = false;
};
int Ptx(const PtxOptions& options);

struct CompareOptions {
  std::string a = "run.pb";
  std::string b;  // With none, the tensors of `a` are listed.
  double tolerance = 0.01;
  std::optional<size_t> top;
  bool json = false;
};
int Compare(const CompareOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  std::string min_change = "1%";
  std::string ptx;
  ReportOptions report;
};
int Diff(const DiffOptions& options);

struct CheckOptions {
  std::string file = "run.pb";
  std::vector<std::pair<std::string, std::string>> rules;  // Each flag's name and value.
  std::vector<std::string> rule_files;
  std::string junit;
  ReportOptions report;
};
int Check(const CheckOptions& options);

struct ImportOptions {
  std::string file;
  std::string output = "run.pb";
  bool json = false;
};
int Import(const ImportOptions& options);

// Each setting has the value of its flag, or else of its variable.
struct RunOptions {
  std::vector<std::string> command;
  std::string output;
  std::string collector;
  std::string cupti;
  std::string on_full;
  std::string buffer_mb;
  std::string sync;
  std::string gpu;
  std::string start;
  std::string devices;
  std::string stacks;
  std::string arguments;
  std::string source;
  std::string shapes;
  std::string page_faults;
  std::string tensor_values;
  std::string python;
  std::string tensors;
  std::string run;
  std::string keep;
  std::string keep_size;
  std::string token;
  std::string token_file;
  std::string authorities;
  bool roofline = false;
  bool dataflow = false;
  bool json = false;
};
int Run(const RunOptions& options);

struct TopOptions {
  std::string file;  // With none, the collector is watched.
  std::string collector;
  std::string window;
  int64_t pid = 0;
  std::string device;
  std::string tab;
  bool once = false;
  bool json = false;
  bool ascii = false;
};
int Top(const TopOptions& options);

struct ControlOptions {
  std::string collector;
  int64_t pid = 0;
  bool json = false;
};
int Start(const ControlOptions& options);
int Stop(const ControlOptions& options);
int Reset(const ControlOptions& options);

struct ServeOptions {
  std::string listen;  // With none, this user's default socket.
  std::string directory;
  std::string keep;
  std::string keep_size;
  std::string metrics;
  std::string token_file;
  std::string certificate_file;
  std::string key_file;
  bool insecure = false;
  std::optional<size_t> max_connections;
  // Set for the collector that a relay starts for its own user.
  std::string private_socket;
};
int Serve(const ServeOptions& options);

}  // namespace brick::cli
