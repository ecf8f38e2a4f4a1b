#include "tests/sim/driver/collectives.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "tests/sim/driver/options.h"

namespace sim {
namespace {

int Meeting() {
  static const int fd = open(GetOptions().meeting.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) Violation("the ranks need a file to meet in");
  return fd;
}

// The file is a table of times, with a row for each collective. A rank that has not come has 0.
off_t PlaceOf(int64_t number, int64_t rank) {
  return (number * GetOptions().ranks + rank) * static_cast<off_t>(sizeof(int64_t));
}

}  // namespace

bool IsCollective(const Operation& operation) {
  return GetOptions().ranks > 1 && operation.name != nullptr &&
         std::string_view(operation.name).starts_with("nccl");
}

int64_t Arrive(int64_t start_ns) {
  static std::atomic<int64_t> count = 0;
  const char* rank = std::getenv("RANK");
  const int64_t number = count++;
  if (rank == nullptr ||
      pwrite(Meeting(), &start_ns, sizeof start_ns, PlaceOf(number, std::stoll(rank))) < 0)
    Violation("a collective needs RANK, and a file to meet in");
  return number;
}

int64_t LastArrivalNs(int64_t number) {
  int64_t last_ns = 0;
  for (int64_t rank = 0; rank < GetOptions().ranks; ++rank) {
    int64_t start_ns = 0;
    while (pread(Meeting(), &start_ns, sizeof start_ns, PlaceOf(number, rank)) <= 0 ||
           start_ns == 0)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    last_ns = std::max(last_ns, start_ns);
  }
  return last_ns;
}

}  // namespace sim
