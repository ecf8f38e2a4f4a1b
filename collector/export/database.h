// A new SQLite database, in a temporary file that has no name.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "collector/export/output.h"

struct sqlite3;
struct sqlite3_stmt;

namespace brick {

template <typename Value>
std::optional<Value> If(bool is_known, const Value& value) {
  return is_known ? std::optional(value) : std::nullopt;
}

// 0 and empty text become NULL.
template <typename Value>
std::optional<Value> Known(const Value& value) {
  return If(value != Value{}, value);
}

// After a failure it does nothing, and CopyTo returns the reason.
class Database {
 public:
  Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  void Execute(const char* sql);

  // A value for each column: a number, text, or an optional one. `table` must outlive this.
  template <typename... Values>
  void Insert(absl::string_view table, const Values&... values) {
    if (!Prepare(table, sizeof...(values))) return;
    int column = 0;
    (Bind(++column, values), ...);
    Step();
  }

  absl::Status CopyTo(Output& output);

 private:
  bool Prepare(absl::string_view table, size_t columns);
  void Bind(int column, absl::string_view text);
  void Bind(int column, std::integral auto number) {
    BindNumber(column, static_cast<int64_t>(number));
  }
  template <typename Value>
  void Bind(int column, const std::optional<Value>& value) {
    if (value) Bind(column, *value);
  }
  void BindNumber(int column, int64_t number);
  void Step();
  void Check(int result);

  File file_;
  sqlite3* database_ = nullptr;
  std::map<absl::string_view, sqlite3_stmt*> inserts_;
  sqlite3_stmt* insert_ = nullptr;
  absl::Status status_;
};

}  // namespace brick
