// What brickctl's subcommands share. Each is in a file of its name, with its flags.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <string>
#include <vector>

#include "cli/text/style.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick::cli {

inline constexpr int kBadInput = 2;

// Prints the error as one line, and returns kBadInput.
int Fail(const absl::Status& status);
void Warn(const std::string& message);
// For a result that has no warnings of its own.
void WarnOfLosses(const RunReader& run);

// Returns 0, or kBadInput after saying that it could not be written.
int Print(const std::string& text, int fd);

enum class Format { kText, kJson, kCsv, kMarkdown };
constexpr auto WordsOf(Format /*any*/) { return std::array{"text", "json", "csv", "markdown"}; }

struct ReportOptions {
  bool IsJson() const { return json || format == Format::kJson; }

  std::vector<std::string> files = {"run.pb"};
  Format format = Format::kText;
  bool json = false;
  std::vector<std::string> sections;
  std::optional<size_t> top;
  std::string rules;
  std::string step_name;
  std::string from;
  std::string to;
  std::string last;
  std::string steps;
  std::vector<uint32_t> devices;
  std::string brick;
  std::string kernel;
  double min_us = 0;
  std::optional<double> peak_tflops;
  std::optional<double> peak_gb_per_s;
};
absl::StatusOr<v1::Report> ReadReport(const ReportOptions& options);
Style StyleOf(const ReportOptions& options, int fd);
// `options.files` are only its title.
int PrintReport(const v1::Report& report, const ReportOptions& options, int fd);

}  // namespace brick::cli
