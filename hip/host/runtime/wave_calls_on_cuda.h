// HIP's wave calls that take no mask. CUDA declares them only as deprecated, and HIP's own headers
// for NVIDIA supply at most the shuffles. Every lane that has not returned must make these.
//
// The macros only rename. So a later header that declares one of these names still compiles, as
// <cuda_fp16.h> does the shuffles, and libcu++ a class __any.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier)
__device__ __forceinline__ unsigned rocalloc_ballot(int holds) { return __ballot_sync(~0u, holds); }
__device__ __forceinline__ int rocalloc_any(int holds) { return __any_sync(~0u, holds); }
__device__ __forceinline__ int rocalloc_all(int holds) { return __all_sync(~0u, holds); }
#define __ballot(...) rocalloc_ballot(__VA_ARGS__)
#define __any rocalloc_any
#define __all(...) rocalloc_all(__VA_ARGS__)

#ifndef __shfl
#define ROCALLOC_SHUFFLE(name)                                                         \
  template <class T>                                                                   \
  __device__ __forceinline__ auto rocalloc_##name(T value, int lane, int width = 32) { \
    return __##name##_sync(~0u, value, lane, width);                                   \
  }
ROCALLOC_SHUFFLE(shfl)
ROCALLOC_SHUFFLE(shfl_up)
ROCALLOC_SHUFFLE(shfl_down)
ROCALLOC_SHUFFLE(shfl_xor)
#undef ROCALLOC_SHUFFLE
#define __shfl(...) rocalloc_shfl(__VA_ARGS__)
#define __shfl_up(...) rocalloc_shfl_up(__VA_ARGS__)
#define __shfl_down(...) rocalloc_shfl_down(__VA_ARGS__)
#define __shfl_xor(...) rocalloc_shfl_xor(__VA_ARGS__)
#endif
// NOLINTEND(bugprone-reserved-identifier)
