// Times the calls of <brick/brick.h>. It prints the nanoseconds that a brick takes, and the GB/s
// of logging f32, of logging f16, and of a plain pass over the same memory.
#include <brick/brick.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>

namespace {

template <typename Body>
double BestNs(int repeats, Body body) {
  double best_ns = 1e18;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) body();
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    best_ns = std::min(best_ns, took.count() / repeats);
  }
  return best_ns;
}

}  // namespace

int main() {
  constexpr size_t kBytes = size_t{512} << 20;
  const std::vector<char> memory(kBytes, 0x3c);
  const auto gb_per_s = [&](brick_dtype dtype, size_t size) {
    const size_t count = kBytes / size;
    return kBytes /
           BestNs(1, [&] { brick_log(brick_host_tensor("x", memory.data(), dtype, 1, &count)); });
  };
  const void* volatile found = nullptr;
  const double brick_ns = BestNs(50'000, [] { const brick::Brick brick("name"); });
  const double read_ns = BestNs(1, [&] { found = std::memchr(memory.data(), 0, kBytes); });
  std::printf("%f %f %f %f\n", brick_ns, gb_per_s(BRICK_F32, 4), gb_per_s(BRICK_F16, 2),
              kBytes / read_ns);
  return found == nullptr ? 0 : 1;
}
