#include "inject/capture/cupti/buffer_records.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace brick::capture {
namespace {

constexpr auto kKernel = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
constexpr auto kCopy = CUPTI_ACTIVITY_KIND_MEMCPY;

// A CUPTI whose records have sizes that no header gives.
size_t kernel_bytes = 0;
int calls = 0;

size_t BytesOf(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) return kernel_bytes + 8;
  if (kind == kKernel) return kernel_bytes;
  return kind == kCopy ? 88 : 0;
}

CUptiResult NextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  ++calls;
  uint8_t* const at =
      *record != nullptr ? reinterpret_cast<uint8_t*>(*record) + BytesOf((*record)->kind) : buffer;
  const auto left = static_cast<size_t>(buffer + size - at);
  if (left < sizeof(CUpti_ActivityKind)) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  auto* next = reinterpret_cast<CUpti_Activity*>(at);
  if (BytesOf(next->kind) == 0) return CUPTI_ERROR_INVALID_KIND;
  if (BytesOf(next->kind) > left) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = next;
  return CUPTI_SUCCESS;
}

class Buffer : public testing::TestWithParam<size_t> {
 protected:
  void SetUp() override {
    kernel_bytes = GetParam();
    calls = 0;
  }

  // The rest of each record looks like the start of a kernel's, so a wrong step finds a false one.
  void Add(CUpti_ActivityKind kind, size_t count = 1) {
    for (; count > 0; --count) {
      starts_.push_back(words_.size() * sizeof(uint32_t));
      words_.push_back(kind);
      words_.resize(words_.size() + std::max<size_t>(BytesOf(kind), 8) / sizeof(uint32_t) - 1,
                    kKernel);
    }
  }

  std::vector<size_t> Find(size_t cut_bytes = 0) {
    auto* const bytes = reinterpret_cast<uint8_t*>(words_.data());
    CuptiLibrary cupti;
    cupti.next_record = NextRecord;
    const BufferRecords found =
        BufferRecords::Find(cupti, {bytes, words_.size() * sizeof(uint32_t) - cut_bytes});
    error_ = found.error;
    std::vector<size_t> starts;
    starts.reserve(found.list.size());
    for (const CUpti_Activity* record : found.list)
      starts.push_back(static_cast<size_t>(reinterpret_cast<const uint8_t*>(record) - bytes));
    return starts;
  }

  std::vector<uint32_t> words_;
  std::vector<size_t> starts_;
  CUptiResult error_ = CUPTI_SUCCESS;
};

TEST_P(Buffer, OfKernelsTakesThreeCalls) {
  Add(kKernel, 1000);
  EXPECT_EQ(Find(), starts_);
  EXPECT_EQ(calls, 3);
}

TEST_P(Buffer, OfMixedKindsHasEachRecordOnce) {
  constexpr std::array kKinds = {kKernel, kKernel, CUPTI_ACTIVITY_KIND_KERNEL, kCopy};
  std::minstd_rand random(static_cast<uint32_t>(GetParam()));
  for (int i = 0; i < 500; ++i) Add(kKinds[random() % kKinds.size()], 1 + random() % 4);
  EXPECT_EQ(Find(), starts_);
  EXPECT_EQ(error_, CUPTI_SUCCESS);
}

TEST_P(Buffer, LacksALastKernelThatIsCutShort) {
  Add(kKernel, 10);
  starts_.pop_back();
  for (size_t cut_bytes = 1; cut_bytes <= kernel_bytes; ++cut_bytes)
    ASSERT_EQ(Find(cut_bytes), starts_) << cut_bytes;
}

TEST_P(Buffer, EndsWithAnErrorAtAnUnknownKind) {
  Add(kKernel, 10);
  const std::vector<size_t> before = starts_;
  Add(CUPTI_ACTIVITY_KIND_INVALID);
  Add(kKernel, 10);
  EXPECT_EQ(Find(), before);
  EXPECT_EQ(error_, CUPTI_ERROR_INVALID_KIND);
}

INSTANTIATE_TEST_SUITE_P(KernelRecordSizes, Buffer, testing::Values(208, 216, 264));

}  // namespace
}  // namespace brick::capture
