// Words for the work that is no kernel.
#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <string>

#include "events.pb.h"

namespace brick {

// A longer gap before a migration of managed memory is not the wait for its page fault.
inline constexpr int64_t kLongestPageFaultNs = 1'000'000;

// "host to device" for DIRECTION_HOST_TO_DEVICE.
inline std::string InWords(const std::string& value_name) {
  if (value_name.empty()) return "unknown";
  return absl::AsciiStrToLower(
      absl::StrReplaceAll(value_name.substr(value_name.find('_') + 1), {{"_", " "}}));
}

inline bool IsWithTheHost(const v1::Shape& shape) {
  return shape.direction() == v1::Shape::DIRECTION_HOST_TO_DEVICE ||
         shape.direction() == v1::Shape::DIRECTION_DEVICE_TO_HOST;
}

inline bool IsPageable(const v1::Shape& shape) {
  return shape.type() == v1::Shape::TYPE_COPY &&
         (shape.source() == v1::Shape::MEMORY_PAGEABLE ||
          shape.destination() == v1::Shape::MEMORY_PAGEABLE);
}

// "copy host to device, pageable".
inline std::string TransferName(const v1::Shape& shape) {
  if (shape.type() == v1::Shape::TYPE_MEMSET) return "memset";
  if (shape.type() == v1::Shape::TYPE_GRAPH) return "(a whole graph)";
  const std::string direction = InWords(v1::Shape::Direction_Name(shape.direction()));
  if (shape.migration() != v1::Shape::MIGRATION_NONE)
    return (shape.migration() == v1::Shape::MIGRATION_PREFETCH ? "prefetch " : "migration ") +
           direction;
  return (direction == "unknown" ? "copy" : "copy " + direction) +
         (IsPageable(shape) ? ", pageable" : "");
}

}  // namespace brick
