#include "cli/text/json.h"

#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <cmath>

namespace brick::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Writer = rapidjson::PrettyWriter<rapidjson::StringBuffer>;

void WriteString(const std::string& text, Writer& writer) {
  writer.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
}

void WriteMessage(const Message& message, Writer& writer,
                  const std::vector<std::string>& keys = {});

// `index` is negative for a field that is not repeated.
void WriteValue(const Message& message, const FieldDescriptor* field, int index, Writer& writer) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return index < 0 ? (reflection.*single)(message, field)
                     : (reflection.*repeated)(message, field, index);
  };
  using google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      writer.Int(get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      writer.Int64(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
      break;
    case FieldDescriptor::CPPTYPE_UINT32:
      writer.Uint(get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32));
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      writer.Uint64(get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      // JSON has no such numbers, and only a tensor's values may be one.
      if (const double value = get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
          std::isfinite(value)) {
        writer.Double(value);
      } else {
        writer.String(std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
      }
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      writer.Bool(get(&Reflection::GetBool, &Reflection::GetRepeatedBool));
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      WriteString(get(&Reflection::GetString, &Reflection::GetRepeatedString), writer);
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      WriteMessage(index < 0 ? reflection.GetMessage(message, field)
                             : reflection.GetRepeatedMessage(message, field, index),
                   writer);
      break;
    default:  // No result has a field of another type.
      writer.Null();
  }
}

void WriteMessage(const Message& message, Writer& writer, const std::vector<std::string>& keys) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  writer.StartObject();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (!keys.empty() && std::ranges::count(keys, field->name()) == 0) continue;
    WriteString(field->name(), writer);
    if (field->is_repeated()) {
      writer.StartArray();
      for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
        WriteValue(message, field, index, writer);
      }
      writer.EndArray();
    } else if (field->has_presence() && !reflection.HasField(message, field)) {
      writer.Null();
    } else {
      WriteValue(message, field, -1, writer);
    }
  }
  writer.EndObject();
}

}  // namespace

std::string ToJson(const Message& message, const std::vector<std::string>& keys) {
  rapidjson::StringBuffer buffer;
  Writer writer(buffer);
  writer.SetIndent(' ', 2);
  WriteMessage(message, writer, keys);
  buffer.Put('\n');
  return {buffer.GetString(), buffer.GetSize()};
}

}  // namespace brick::cli
