// The Collector service on gRPC.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "collector/service/run_registry.h"

namespace brick {

// Serves from its own threads until it is destroyed.
class CollectorServer {
 public:
  // `target` is unix:PATH or HOST:PORT.
  static absl::StatusOr<std::unique_ptr<CollectorServer>> Start(const std::string& target,
                                                                RunRegistry& registry);
  virtual ~CollectorServer() = default;

  // The target, with the port that was chosen if it asked for 0.
  virtual std::string address() const = 0;
};

}  // namespace brick
