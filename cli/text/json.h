#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <vector>

namespace brick::cli {

// Unlike protobuf's own JSON, 64-bit integers are numbers, zeros and empty lists are written, and
// an optional field that is not set is null.
// With `keys`, only those of the top level.
std::string ToJson(const google::protobuf::Message& message,
                   const std::vector<std::string>& keys = {});

}  // namespace brick::cli
