#include "collector/analysis/names/kernel_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <cxxabi.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

namespace brick {
namespace {

constexpr size_t kShortArgumentsBytes = 32;
constexpr size_t kMaxTellingArguments = 2;
constexpr size_t kMaxShortBytes = 160;

// Template arguments that are plumbing or plain types, and say nothing of what a kernel does.
const RE2& Plumbing() {
  static const auto& pattern = *new RE2(
      "void|bool|char|short|int|long|unsigned|signed|float[24]?|double|const|true|false|decltype|"
      "nullptr|lambda|operator|auto|T\\d*|.|_*(nv_)?(half|bfloat16|fp8\\w*)(_t)?|Half|BFloat16|"
      "Float8\\w*|complex|[aA]rray|tuple|integral_constant|enable_if|type|OpaqueType|Scalar|Tensor|"
      "TensorIterator(Base)?|TensorListMetadata|\\w*OffsetCalculator|(Load|Store)With(out)?Cast|"
      "gpu_(index_)?kernel\\w*|[AB]?(Unary|Binary)Functor|ReduceOp|func_wrapper_t|ArrayRef|conv|"
      "kernel");
  return pattern;
}

// libstdc++ refuses to demangle very long names. Their identifiers can still be read off, and are
// given as `namespace::function<others>`.
std::string ListIdentifiers(absl::string_view mangled) {
  std::vector<absl::string_view> function;
  std::vector<absl::string_view> others;
  bool in_function = true;
  for (size_t at = 2; at < mangled.size();) {
    const bool substitution = mangled[at] == 'S' || mangled[at] == 'T';
    const size_t underscore = mangled.find('_', at);
    size_t size = 0;
    for (; at < mangled.size() && size < mangled.size() && mangled[at] >= '0' && mangled[at] <= '9';
         ++at) {
      size = size * 10 + static_cast<size_t>(mangled[at] - '0');
    }
    if (size > 0) {
      (in_function ? function : others).push_back(mangled.substr(at, size));
      at += size;
      continue;
    }
    in_function = in_function && function.empty();
    if (substitution && underscore - at <= 3) {
      at = underscore;
    } else if (!in_function && absl::StartsWith(mangled.substr(at), "L")) {
      at = std::min(mangled.find('E', at), mangled.size());  // A literal, such as Li128E.
    }
    ++at;
  }
  if (function.empty()) return std::string(mangled);
  return absl::StrCat(absl::StrJoin(function, "::"), "<", absl::StrJoin(others, ", "), ">");
}

// If `text` ends in a bracketed group, cuts it off and returns its content.
absl::string_view CutGroup(absl::string_view& text, char open, char close) {
  if (text.empty() || text.back() != close) return "";
  int depth = 0;
  int parentheses = 0;  // A comparison in a template argument is always inside some.
  for (size_t at = text.size(); at-- > 0;) {
    if (open != '(') parentheses += text[at] == ')' ? 1 : text[at] == '(' ? -1 : 0;
    if (parentheses == 0) depth += text[at] == close ? 1 : text[at] == open ? -1 : 0;
    if (depth > 0) continue;
    const absl::string_view content = text.substr(at + 1, text.size() - at - 2);
    text = text.substr(0, at);
    return content;
  }
  return "";
}

std::string WithoutNamespaces(std::string text) {
  static const auto& qualifier = *new RE2(R"(\w+::)");
  RE2::GlobalReplace(&text, qualifier, "");
  return text;
}

std::vector<std::string> TellingArguments(const std::string& arguments) {
  // Casts and parameter lists hold only types.
  static const auto& parenthesised = *new RE2(R"(\([^()]*\))");
  static const auto& identifier = *new RE2(R"(\b([A-Za-z_]\w*))");
  std::string text = arguments;
  RE2::GlobalReplace(&text, parenthesised, " ");
  std::vector<std::string> telling;
  re2::StringPiece rest = text;
  for (std::string word;
       telling.size() < kMaxTellingArguments && RE2::FindAndConsume(&rest, identifier, &word);) {
    if (!RE2::FullMatch(word, Plumbing()) &&
        std::find(telling.begin(), telling.end(), word) == telling.end()) {
      telling.push_back(word);
    }
  }
  return telling;
}

std::string Abbreviate(const std::string& arguments) {
  std::string kept = absl::StrJoin(TellingArguments(arguments), ", ");
  if (kept == arguments) return kept;
  if (kept.empty()) {
    // Only types and numbers. The first few tell one instance from another.
    const size_t end = arguments.rfind(", ", std::min(kShortArgumentsBytes, arguments.find('<')));
    if (end == std::string::npos) return "...";
    kept = arguments.substr(0, end);
  }
  return kept + ", ...";
}

}  // namespace

std::string Demangle(const std::string& name) {
  // With separate compilation, nvcc puts the size and the id of its file before a static kernel.
  static const auto& file_prefix = *new RE2(R"(__nv_static_(\d+)_(.*))");
  std::string rest;
  if (size_t size = 0; RE2::FullMatch(name, file_prefix, &size, &rest) && rest.size() > size) {
    return Demangle(rest.substr(size + 1));
  }
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  if (demangled == nullptr) return ListIdentifiers(name);
  // Numba packs its compiler's options into such a tag.
  static const auto& abi_tag = *new RE2(R"(\[abi:\w+\])");
  std::string text = demangled.get();
  RE2::GlobalReplace(&text, abi_tag, "");
  return text;
}

std::string ShortFunction(absl::string_view demangled) {
  constexpr size_t kLongestArguments = 16;
  const std::string whole =
      absl::StrReplaceAll(demangled, {{"(anonymous namespace)::", ""}, {") const", ")"}});
  std::string name;
  for (size_t at = 0; at < whole.size(); ++at) {
    if (absl::EndsWith(name, "operator"))
      return name + whole.substr(at, whole.find('(', at + 1) - at);
    if (whole[at] != '(' && whole[at] != '<') {
      whole[at] == ' ' ? name.clear() : name.push_back(whole[at]);
      continue;
    }
    const size_t open = at;
    const char close = whole[open] == '(' ? ')' : '>';
    for (int depth = 1; depth > 0 && ++at < whole.size();)
      depth += whole[at] == whole[open] ? 1 : whole[at] == close ? -1 : 0;
    if (close == '>')
      name += at - open > kLongestArguments ? "<...>" : whole.substr(open, at - open + 1);
  }
  return name.empty() ? whole : name;
}

KernelName KernelName::Parse(absl::string_view recorded) {
  const std::string whole = absl::StrReplaceAll(
      Demangle(std::string(recorded)), {{"(anonymous namespace)::", ""}, {"<unnamed>::", ""}});
  // Read from the end, because a return type may hold any brackets.
  absl::string_view rest = absl::StripAsciiWhitespace(whole);
  const size_t size = rest.size();
  CutGroup(rest, '(', ')');
  const absl::string_view arguments = CutGroup(rest, '<', '>');
  if (rest.size() < size) {
    // Some names were cut short when recorded, or are no C++ at all; those stay whole.
    rest.remove_prefix(rest.rfind(' ') + 1);
  }
  if (rest.empty()) return {whole, ""};
  return {std::string(rest), std::string(absl::StripAsciiWhitespace(arguments))};
}

std::string KernelName::Short() const {
  std::string name = WithoutNamespaces(function);
  // `internal::gemvx::kernel` is known by its namespace.
  if (const size_t cut = function.size() - name.size();
      cut > 2 && name.size() <= 7 && absl::StartsWithIgnoreCase(name, "kernel")) {
    const size_t scope = function.rfind(':', cut - 3);
    name = function.substr(scope + 1);
  }
  if (!template_arguments.empty()) {
    static const auto& cast = *new RE2(R"(\([\w ]+\)(\d))");
    std::string arguments = WithoutNamespaces(template_arguments);
    RE2::GlobalReplace(&arguments, cast, R"(\1)");
    if (arguments.size() > kShortArgumentsBytes) {
      arguments = Abbreviate(arguments);
    }
    absl::StrAppend(&name, "<", absl::StrReplaceAll(arguments, {{" >", ">"}}), ">");
  }
  if (name.empty()) return "(unnamed)";
  return name.size() <= kMaxShortBytes ? name : name.substr(0, kMaxShortBytes - 3) + "...";
}

}  // namespace brick
