#include "cli/text/csv.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/text_format.h>

#include "cli/text/format.h"

namespace brick::cli {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A spreadsheet runs a cell that starts like a formula.
std::string TextCell(const std::string& name) {
  std::string text = Printable(name);
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(text);
  if (!start.empty() && absl::StrContains("=+-@", start.front())) text.insert(0, "'");
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string Cell(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field->is_repeated()) {
    std::vector<std::string> words;
    words.reserve(static_cast<size_t>(reflection.FieldSize(message, field)));
    for (int i = 0; i < reflection.FieldSize(message, field); ++i)
      words.push_back(reflection.GetRepeatedString(message, field, i));
    return TextCell(absl::StrJoin(words, field->name() == "path" ? " > " : " | "));
  }
  if (field->has_presence() && !reflection.HasField(message, field)) return "";
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING)
    return TextCell(reflection.GetString(message, field));
  std::string number;
  google::protobuf::TextFormat::PrintFieldValueToString(message, field, -1, &number);
  return number;
}

// With no message, the cells are empty.
void AddCells(const Descriptor& type, const Message* message, const std::string& prefix,
              std::vector<std::string>& names, std::vector<std::string>& cells) {
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    if (field->is_repeated() && field->cpp_type() != FieldDescriptor::CPPTYPE_STRING) continue;
    if (field->message_type() != nullptr) {
      const bool has = message != nullptr && message->GetReflection()->HasField(*message, field);
      AddCells(*field->message_type(),
               has ? &message->GetReflection()->GetMessage(*message, field) : nullptr,
               prefix + field->name() + ".", names, cells);
    } else {
      names.push_back(prefix + field->name());
      cells.push_back(message != nullptr ? Cell(*message, field) : "");
    }
  }
}

std::string TableOf(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<std::string> names = {"table"};
  std::vector<std::string> cells;
  AddCells(*field->message_type(), nullptr, "", names, cells);
  std::string table = absl::StrJoin(names, ",") + "\n";
  const int rows = field->is_repeated()                  ? reflection.FieldSize(message, field)
                   : reflection.HasField(message, field) ? 1
                                                         : 0;
  for (int i = 0; i < rows; ++i) {
    names.clear();
    cells = {field->name()};
    AddCells(*field->message_type(),
             field->is_repeated() ? &reflection.GetRepeatedMessage(message, field, i)
                                  : &reflection.GetMessage(message, field),
             "", names, cells);
    absl::StrAppend(&table, absl::StrJoin(cells, ","), "\n");
  }
  return table;
}

}  // namespace

std::string ToCsv(const Message& message, const std::vector<std::string>& keys) {
  std::vector<std::string> tables;
  for (const std::string& key : keys) {
    const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(key);
    if (field->message_type() != nullptr) tables.push_back(TableOf(message, field));
  }
  return absl::StrJoin(tables, "\n");
}

}  // namespace brick::cli
