#include "collector/code/ptx_module.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "collector/code/bytes.h"
#include "collector/code/ptx_tokens.h"

namespace brick::code {
namespace {

// A table of constants can be megabytes long, and every kernel of its module may use it.
constexpr size_t kMaxVariableBytes = 4096;

struct Head {
  absl::string_view name;
  bool is_kernel = false;
  bool is_whole = false;
};

// Reads to the end of the statement that starts with `token`.
Head ReadItem(absl::string_view token, PtxTokens& tokens) {
  Head head;
  bool is_function = false;
  bool is_initialized = false;
  bool in_pragma = false;
  for (int parentheses = 0; !token.empty(); token = tokens.Next()) {
    if (token == "(") ++parentheses;
    if (token == ")") --parentheses;
    if (token == "=") is_initialized = true;
    if (token == ".entry") head.is_kernel = true;
    if (token == ".entry" || token == ".func") is_function = true;
    // One may stand between a function's parameters and its body.
    if (token == ".pragma") in_pragma = is_function;
    if (parentheses == 0 && head.name.empty() && PtxTokens::IsName(token)) head.name = token;
    if (token == ";" && !std::exchange(in_pragma, false)) return {head.name, false, true};
    if (token != "{") continue;
    if (!tokens.SkipBlock()) break;
    if (!is_initialized) return {head.name, head.is_kernel, true};
  }
  return {};
}

// The compiler numbers these across the module.
bool IsNumberedName(absl::string_view name) {
  return name.front() == '$' || absl::StartsWith(name, "__local_depot") ||
         absl::StartsWith(name, "__unnamed_") || absl::StartsWith(name, "prototype_");
}

// What is local to a file has hashes of the file's path in its name.
std::string WithoutFileHashes(absl::string_view word) {
  static const auto& local = *new RE2("_GLOBAL__N__|_INTERNAL_|__nv_static_");
  static const auto& hash = *new RE2("_[0-9a-f]{8}");
  std::string text(word);
  if (word.front() == '_' && RE2::PartialMatch(text, local)) RE2::GlobalReplace(&text, hash, "_");
  return text;
}

class Normalizer {
 public:
  void Add(absl::string_view text) {
    std::vector<absl::string_view> words;
    absl::flat_hash_map<absl::string_view, int> uses;
    PtxTokens tokens(text);
    for (absl::string_view word = tokens.Next(); !word.empty(); word = tokens.Next()) {
      if (word == ".loc") {
        tokens.RestOfLine();
      } else if (IsNumberedName(words.emplace_back(word))) {
        ++uses[word];
      }
    }
    for (size_t i = 0; i < words.size(); ++i) {
      if (!IsNumberedName(words[i])) {
        absl::StrAppend(&text_, WithoutFileHashes(words[i]), " ");
      } else if (uses[words[i]] == 1 && i + 1 < words.size() && words[i + 1] == ":") {
        ++i;  // A label that is there only for debug information.
      } else {
        absl::StrAppend(&text_, "$", numbers_.try_emplace(words[i], numbers_.size()).first->second,
                        " ");
      }
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  absl::flat_hash_map<absl::string_view, size_t> numbers_;
};

// The rest of a `.loc` refers to a debug section, which is not kept.
void AppendItem(absl::string_view text, std::string& out, std::set<uint32_t>& files) {
  if (const size_t equals = text.find('=');
      text.size() > kMaxVariableBytes && text.back() == ';' && equals != absl::string_view::npos) {
    return absl::StrAppend(&out, "\n", text.substr(0, equals), "; // Its values are left out.\n");
  }
  out += '\n';
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (PtxTokens tokens(line); tokens.Next() == ".loc") {
      if (uint32_t file = 0; absl::SimpleAtoi(tokens.Next(), &file)) files.insert(file);
      line = absl::StripTrailingAsciiWhitespace(line.substr(0, line.find_first_of(",/")));
    }
    absl::StrAppend(&out, line, "\n");
  }
}

}  // namespace

PtxModule::PtxModule(absl::string_view text) {
  PtxTokens tokens(text);
  for (absl::string_view token = tokens.Next(); !token.empty(); token = tokens.Next()) {
    if (token == ".version") {
      version_ = absl::StrCat(token, " ", PtxTokens(tokens.RestOfLine()).Next(), "\n");
    } else if (token == ".target") {
      target_ = absl::StrCat(token, " ", PtxTokens(tokens.RestOfLine()).Next(), "\n");
    } else if (token == ".address_size") {
      absl::StrAppend(&target_, token, " ", PtxTokens(tokens.RestOfLine()).Next(), "\n");
    } else if (token == ".file" || token == ".loc") {
      PtxTokens line(tokens.RestOfLine());
      if (uint32_t number = 0; token == ".file" && absl::SimpleAtoi(line.Next(), &number)) {
        files_[number] = line.Next();
      }
    } else {
      const auto start = static_cast<size_t>(token.data() - text.data());
      const Head head = ReadItem(token, tokens);
      if (!head.is_whole) return;
      if (head.name.empty()) continue;
      items_by_name_[head.name].push_back(items_.size());
      items_.push_back({head.name, text.substr(start, tokens.position() - start), head.is_kernel});
    }
  }
  is_whole_ = !version_.empty();
}

std::vector<absl::string_view> PtxModule::KernelNames() const {
  std::vector<absl::string_view> names;
  for (const Item& item : items_) {
    if (item.is_kernel) names.push_back(item.name);
  }
  return names;
}

std::set<size_t> PtxModule::ItemsNeededBy(absl::string_view kernel) const {
  std::set<size_t> needed;
  for (std::vector<absl::string_view> unread = {kernel}; !unread.empty();) {
    PtxTokens tokens(unread.back());
    unread.pop_back();
    for (absl::string_view word = tokens.Next(); !word.empty(); word = tokens.Next()) {
      const auto named = PtxTokens::IsName(word) ? items_by_name_.find(word) : items_by_name_.end();
      if (named == items_by_name_.end()) continue;
      for (const size_t item : named->second) {
        if (needed.insert(item).second) unread.push_back(items_[item].text);
      }
    }
  }
  return needed;
}

std::optional<KernelPtx> PtxModule::Extract(absl::string_view kernel) const {
  const auto named = items_by_name_.find(kernel);
  if (named == items_by_name_.end() ||
      std::ranges::none_of(named->second, [&](size_t item) { return items_[item].is_kernel; })) {
    return std::nullopt;
  }
  std::string text = version_ + target_;
  Normalizer normalized;
  normalized.Add(target_);
  std::set<uint32_t> files;
  for (const size_t item : ItemsNeededBy(kernel)) {
    AppendItem(items_[item].text, text, files);
    normalized.Add(items_[item].text);
  }
  for (const auto& [number, path] : files_) {
    if (files.contains(number)) absl::StrAppend(&text, ".file ", number, " ", path, "\n");
  }
  return KernelPtx{std::move(text), HashOf(normalized.text())};
}

}  // namespace brick::code
