#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace brick::cli {

// Unlike protobuf's own JSON, 64-bit integers are numbers, zeros and empty lists are written, and
// an optional field that is not set is null.
std::string ToJson(const google::protobuf::Message& message);

}  // namespace brick::cli
