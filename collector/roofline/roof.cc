#include "collector/roofline/roof.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

namespace brick {

// Dense TFLOP/s with fp32 accumulation, from published specifications. 0 where it has no such unit.
struct Roof::Model {
  const char* name;  // Searched for. The first match wins.
  uint32_t sms;
  double f64;
  double f32;
  double tensor_f64;
  double tf32;
  double f16;
  double f8;
  double gb_per_s;
};

namespace {

constexpr auto kModels = std::to_array<Roof::Model>({
    {"V100.*PCIE", 80, 7, 14, 0, 0, 112, 0, 900},
    {"V100", 80, 7.8, 15.7, 0, 0, 125, 0, 900},
    {R"(\bT4\b)", 40, 0.25, 8.1, 0, 0, 65, 0, 320},
    {R"(\bA[18]00\b.*(80GB.*PCIE|PCIE.*80GB))", 108, 9.7, 19.5, 19.5, 156, 312, 0, 1940},
    {R"(\bA[18]00\b.*80GB)", 108, 9.7, 19.5, 19.5, 156, 312, 0, 2039},
    {R"(\bA[18]00\b)", 108, 9.7, 19.5, 19.5, 156, 312, 0, 1555},
    {R"(\bA10\b)", 72, 0.5, 31.2, 0, 62.5, 125, 0, 600},
    {R"(\bL4\b)", 58, 0.5, 30.3, 0, 60, 121, 242, 300},
    {R"(\bL40S\b)", 142, 1.4, 91.6, 0, 183, 362, 733, 864},
    {"RTX 3090$", 82, 0.56, 35.6, 0, 35.6, 71, 0, 936},
    {"RTX 4090$", 128, 1.3, 82.6, 0, 82.6, 165, 330, 1008},
    {"RTX 5090$", 170, 1.6, 105, 0, 105, 210, 419, 1792},
    {R"(\bH100 PCIe)", 114, 25.6, 51.2, 51, 378, 756, 1513, 2000},
    {R"(\bH100 (80GB|SXM))", 132, 33.5, 67, 67, 495, 989, 1979, 3350},
    {R"(\bH200$)", 132, 33.5, 67, 67, 495, 989, 1979, 4800},
    {R"(\bB200\b)", 148, 37, 80, 37, 1125, 2250, 4500, 8000},
    {R"(\bB300\b)", 148, 1.25, 80, 1.25, 1125, 2250, 4500, 8000},
});

constexpr double kFlopsPerNs = 1000;  // In one TFLOP/s.

}  // namespace

std::optional<Roof> Roof::Of(const v1::Device& device, const StatedPeaks& stated) {
  Roof roof;
  const auto* model = std::ranges::find_if(kModels, [&](const Model& one) {
    return RE2::PartialMatch(device.name(), std::string("(?i)") + one.name);
  });
  if (model != kModels.end()) {
    roof.model_ = model;
    // A MIG slice has some of the SMs, and about as much of the bandwidth.
    if (device.sm_count() != 0) roof.scale_ = static_cast<double>(device.sm_count()) / model->sms;
    roof.gb_per_s_ = model->gb_per_s * std::min(1.0, roof.scale_);
  }
  if (device.memory_bandwidth_kb_per_s() != 0)
    roof.gb_per_s_ = static_cast<double>(device.memory_bandwidth_kb_per_s()) / 1e6;
  roof.gb_per_s_ = stated.gb_per_s.value_or(roof.gb_per_s_);
  // An SM runs dp4a, which is four multiply-adds, in 64 lanes. After sm_80 it has twice as many
  // lanes for floats.
  if (10 * device.compute_major() + device.compute_minor() > 80) roof.dot_products_per_float_ = 2;
  roof.stated_tflops_ = stated.tflops;
  return roof.gb_per_s_ > 0 && (roof.model_ != nullptr || stated.tflops) ? std::optional(roof)
                                                                         : std::nullopt;
}

std::optional<double> Roof::Flops(ptx::Precision precision, bool tensor_cores) const {
  using enum ptx::Precision;
  if (stated_tflops_) return *stated_tflops_ * kFlopsPerNs;
  const bool is_half = precision == kF16 || precision == kBf16;
  const double per_float = is_half ? 2 : precision == kInt8 ? dot_products_per_float_ : 1;
  const double tflops = !tensor_cores ? (precision == kF64 ? model_->f64 : model_->f32 * per_float)
                        : is_half     ? model_->f16
                        : precision == kF64  ? model_->tensor_f64
                        : precision == kTf32 ? model_->tf32
                        : precision == kF8   ? model_->f8
                        : precision == kInt8 ? std::max(model_->f8, 2 * model_->f16)
                                             : 0;
  return tflops > 0 ? std::optional(tflops * scale_ * kFlopsPerNs) : std::nullopt;
}

}  // namespace brick
