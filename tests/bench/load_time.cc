// Prints the milliseconds that loading a fatbin takes: 140 MB from the heap, and one in this file.
#include <cuda.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

constexpr uint64_t kMagic = 0x0010'0001'ba55'ed50;
constexpr uint64_t kBodyBytes = 140'000'000;
// Only its header is read, so it need not be as long as that says.
constexpr std::array<uint64_t, 2> kInFile = {kMagic, kBodyBytes};

double LoadMs(const void* image) {
  CUlibrary library = nullptr;
  const auto start = std::chrono::steady_clock::now();
  cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace

int main() {
  std::vector<uint64_t> on_heap(2 + kBodyBytes / sizeof(uint64_t), kBodyBytes);
  on_heap[0] = kMagic;
  cuInit(0);
  LoadMs(kInFile.data());
  const double in_file_ms = LoadMs(kInFile.data());
  std::printf("%f %f\n", LoadMs(on_heap.data()), in_file_ms);
  return 0;
}
