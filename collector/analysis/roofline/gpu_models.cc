#include "collector/analysis/roofline/gpu_models.h"

#include <absl/strings/match.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>

namespace brick {
namespace {

enum Generation { kAmpere, kAda, kBlackwell };

// The SM of the graphics chips does the same in a cycle on every card, so their peaks follow from
// the SM count and the boost clock. Its 128 lanes do one multiply-add each, of a float or a half.
constexpr GpuModel Workstation(const char* pattern, Generation generation, uint32_t sms,
                               double boost_mhz, double gb_per_s) {
  const double f32 = 256 * sms * boost_mhz / 1e6;
  return {pattern,
          sms,
          gb_per_s,
          {f32 / 64, f32, f32},
          {.tf32 = 2 * f32,
           .f16 = 4 * f32,
           .f8 = generation >= kAda ? 8 * f32 : 0,
           .int8 = 8 * f32,
           .f4 = generation >= kBlackwell ? 16 * f32 : 0}};
}

// It accumulates in fp32 at half of the rate, except for fp4.
constexpr GpuModel Consumer(const char* pattern, Generation generation, uint32_t sms,
                            double boost_mhz, double gb_per_s) {
  GpuModel model = Workstation(pattern, generation, sms, boost_mhz, gb_per_s);
  model.tensor.tf32 /= 2;
  model.tensor.f16 /= 2;
  model.tensor.f8 /= 2;
  return model;
}

// These data centre cards have half the rate on integers too.
constexpr GpuModel Halved(const char* pattern, Generation generation, uint32_t sms,
                          double boost_mhz, double gb_per_s) {
  GpuModel model = Consumer(pattern, generation, sms, boost_mhz, gb_per_s);
  model.tensor.int8 /= 2;
  return model;
}

constexpr GpuModel A100(const char* pattern, double gb_per_s) {
  return {pattern, 108, gb_per_s, {9.7, 19.5, 78}, {19.5, 156, 312, 0, 624}};
}

constexpr GpuModel H100Sxm(const char* pattern, double gb_per_s) {
  return {pattern, 132, gb_per_s, {33.5, 67, 134}, {67, 495, 989, 1979, 1979}};
}

constexpr GpuModel H100Nvl(const char* pattern, double gb_per_s) {
  return {pattern, 132, gb_per_s, {30, 60, 120}, {60, 418, 835, 1671, 1671}};
}

constexpr GpuModel H20(const char* pattern, double gb_per_s) {
  return {pattern, 78, gb_per_s, {1, 44, 88}, {1, 74, 148, 296, 296}};
}

// The first match wins. A laptop's GPU has a desktop card's name and other figures, hence the `$`.
constexpr auto kGpuModels = std::to_array<GpuModel>({
    {R"(\bV100S)", 80, 1134, {8.2, 16.4, 32.8}, {.f16 = 130}},
    {"V100.*PCIE", 80, 900, {7, 14, 28}, {.f16 = 112}},
    {R"(\bV100)", 80, 900, {7.8, 15.7, 31.4}, {.f16 = 125}},
    {R"(\bT4\b)", 40, 320, {0.25, 8.1, 16.2}, {.f16 = 65, .int8 = 130}},
    A100(R"(\bA[18]00\b.*(80GB.*PCIE|PCIE.*80GB))", 1935),
    A100(R"(\bA[18]00\b.*80GB)", 2039),
    A100(R"(\bA[18]00\b)", 1555),
    {R"(\bA30\b)", 56, 933, {5.2, 10.3, 41}, {10.3, 82, 165, 0, 330}},
    {R"(\bH100 PCIe)", 114, 2000, {25.6, 51.2, 102}, {51, 378, 756, 1513, 1513}},
    {R"(\bH800 PCIe)", 114, 2000, {0.8, 51.2, 102}, {0.8, 378, 756, 1513, 1513}},
    {R"(\bH800($| MIG| SXM))", 132, 3350, {1, 67, 134}, {1, 495, 989, 1979, 1979}},
    H100Nvl(R"(\bH100 NVL)", 3900),
    H100Nvl(R"(\bH200 NVL)", 4800),
    H100Sxm(R"(\bH100 (80GB|SXM))", 3350),
    H100Sxm(R"(\bH200\b)", 4800),
    H100Sxm(R"(\bGH200 144G)", 4900),
    H100Sxm(R"(\bGH200\b)", 4000),
    H20(R"(\bH20-3e)", 4800),
    H20(R"(\bH20\b)", 4000),
    {R"(\bB200\b)", 148, 7700, {37, 75, 75}, {37, 1125, 2250, 4500, 4500, 9000}},
    {R"(\bB300\b)", 148, 7700, {1.25, 75, 75}, {1.25, 1125, 2250, 4500, 153.5, 13500}},
    {R"(\bGB200\b)", 152, 8000, {40, 80, 80}, {40, 1250, 2500, 5000, 5000, 10000}},
    {R"(\bGB300\b)", 152, 8000, {1.4, 80, 80}, {1.4, 1250, 2500, 5000, 165, 15000}},
    Workstation(R"(\bA10\b)", kAmpere, 72, 1695, 600),
    Halved(R"(\bA10G\b)", kAmpere, 80, 1710, 600),
    Workstation(R"(\bA40\b)", kAmpere, 84, 1740, 696),
    Workstation("RTX A4000$", kAmpere, 48, 1560, 448),
    Workstation("RTX A5000$", kAmpere, 64, 1695, 768),
    Workstation("RTX A6000$", kAmpere, 84, 1800, 768),
    Workstation(R"(\bL4\b)", kAda, 58, 2040, 300),
    Workstation(R"(\bL40S\b)", kAda, 142, 2520, 864),
    Halved(R"(\bL40\b)", kAda, 142, 2490, 864),
    Halved(R"(\bL20\b)", kAda, 92, 2520, 864),
    Workstation("RTX 6000 Ada", kAda, 142, 2505, 960),
    Workstation("RTX PRO 6000.*Max-Q", kBlackwell, 188, 2280, 1792),
    Workstation("RTX PRO 6000.*Server", kBlackwell, 188, 2490, 1597),
    Workstation("RTX PRO 6000", kBlackwell, 188, 2617, 1792),
    {"RTX 2080 Ti$", 68, 616, {0.42, 13.4, 26.9}, {.f16 = 53.8, .int8 = 215}},
    Consumer("RTX 3050$", kAmpere, 20, 1777, 224),
    Consumer("RTX 3060$", kAmpere, 28, 1777, 360),
    Consumer("RTX 3060 Ti$", kAmpere, 38, 1665, 448),
    Consumer("RTX 3070$", kAmpere, 46, 1725, 448),
    Consumer("RTX 3070 Ti$", kAmpere, 48, 1770, 608),
    Consumer("RTX 3080$", kAmpere, 68, 1710, 760),
    Consumer("RTX 3080 Ti$", kAmpere, 80, 1665, 912),
    Consumer("RTX 3090$", kAmpere, 82, 1695, 936),
    Consumer("RTX 3090 Ti$", kAmpere, 84, 1860, 1008),
    Consumer("RTX 4060$", kAda, 24, 2460, 272),
    Consumer("RTX 4060 Ti$", kAda, 34, 2535, 288),
    Consumer("RTX 4070$", kAda, 46, 2475, 504),
    Consumer("RTX 4070 SUPER$", kAda, 56, 2475, 504),
    Consumer("RTX 4070 Ti$", kAda, 60, 2610, 504),
    Consumer("RTX 4070 Ti SUPER$", kAda, 66, 2610, 672),
    Consumer("RTX 4080$", kAda, 76, 2505, 717),
    Consumer("RTX 4080 SUPER$", kAda, 80, 2550, 736),
    Consumer("RTX 4090$", kAda, 128, 2520, 1008),
    Consumer("RTX 4090 ?D$", kAda, 114, 2520, 1008),
    Consumer("RTX 5060$", kBlackwell, 30, 2497, 448),
    Consumer("RTX 5060 Ti$", kBlackwell, 36, 2572, 448),
    Consumer("RTX 5070$", kBlackwell, 48, 2512, 672),
    Consumer("RTX 5070 Ti$", kBlackwell, 70, 2452, 896),
    Consumer("RTX 5080$", kBlackwell, 84, 2617, 960),
    Consumer("RTX 5090$", kBlackwell, 170, 2407, 1792),
});

// The operations of one SM in one cycle.
struct SmRates {
  uint32_t capability;
  GpuModel::Plain plain;
  GpuModel::Tensor tensor;
};

// The graphics chips from 8.6 on are Workstation or Consumer.
constexpr auto kSmRates = std::to_array<SmRates>({
    {70, {64, 128, 256}, {.f16 = 1024}},
    {75, {4, 128, 256}, {.f16 = 1024, .int8 = 2048}},
    {80, {64, 128, 512}, {128, 1024, 2048, 0, 4096}},
    {90, {128, 256, 512}, {256, 2048, 4096, 8192, 8192}},
    {100, {128, 256, 256}, {128, 4096, 8192, 16384, 16384, 32768}},
    {103, {4, 256, 256}, {4, 4096, 8192, 16384, 512, 49152}},
});

std::optional<GpuModel> Derive(const v1::Device& device) {
  const uint32_t capability = 10 * device.compute_major() + device.compute_minor();
  const uint32_t sms = device.sm_count();
  const double mhz = device.clock_khz() / 1e3;
  if (sms == 0 || mhz == 0) return std::nullopt;
  const bool is_consumer = absl::StrContains(device.name(), "GeForce");
  if (capability == 86 || capability == 89 || device.compute_major() == 12) {
    const Generation generation = capability == 86 ? kAmpere : capability == 89 ? kAda : kBlackwell;
    return (is_consumer ? Consumer : Workstation)("", generation, sms, mhz, 0);
  }
  const auto* rates = std::ranges::find(kSmRates, capability, &SmRates::capability);
  if (rates == kSmRates.end()) return std::nullopt;
  GpuModel model{"", sms, 0, rates->plain, rates->tensor};
  if (is_consumer) model.tensor.f16 /= 2;
  if (absl::StrContains(device.name(), "GTX")) model.tensor = {};
  for (double* rate :
       {&model.plain.f64, &model.plain.f32, &model.plain.f16, &model.tensor.f64, &model.tensor.tf32,
        &model.tensor.f16, &model.tensor.f8, &model.tensor.int8, &model.tensor.f4})
    *rate *= sms * mhz / 1e6;
  return model;
}

}  // namespace

std::optional<GpuModel> GpuModel::Of(const v1::Device& device) {
  thread_local std::map<std::string, const GpuModel*> by_name;
  const auto [known, added] = by_name.try_emplace(device.name());
  if (added) {
    known->second = std::ranges::find_if(kGpuModels, [&](const GpuModel& one) {
      return RE2::PartialMatch(device.name(), std::string("(?i)") + one.pattern);
    });
  }
  return known->second != kGpuModels.end() ? *known->second : Derive(device);
}

}  // namespace brick
