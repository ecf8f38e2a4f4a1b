// The published peaks of NVIDIA's GPUs.
#pragma once

#include <cstdint>
#include <string>

namespace brick {

// Dense TFLOP/s, with fp32 accumulation. 0 where it has no such unit, or the figure is not known.
struct GpuModel {
  // Null if no row has the name. A MIG slice has the row of its GPU.
  static const GpuModel* Named(const std::string& device_name);

  struct Plain {
    double f64;
    double f32;
    double f16;
  };
  struct Tensor {
    double f64 = 0;
    double tf32 = 0;
    double f16 = 0;
    double f8 = 0;
    double int8 = 0;
    double f4 = 0;
  };

  const char* pattern;
  uint32_t sms;
  double gb_per_s;
  Plain plain;
  Tensor tensor;
};

}  // namespace brick
