#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <vector>

namespace brick::cli {

// A table for each of the fields `keys` that holds messages, with an empty line between them. Its
// columns are their fields, those of inner messages with a dot. A list of words is one cell, an
// inner list of messages is left out, and an unknown value is empty.
std::string ToCsv(const google::protobuf::Message& message, const std::vector<std::string>& keys);

}  // namespace brick::cli
