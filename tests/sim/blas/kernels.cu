// The kernels of the cuBLAS stand-in. Like cuBLAS's own, they come as machine code with no PTX.
extern "C" __global__ void sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32_cublas() {}
extern "C" __global__ void sm90_xmma_gemm_f16f16_f16f32_f32_tn_n_tilesize128x128x64_cublas() {}
extern "C" __global__ void sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_cublas() {}
