// Code that knows nothing of rocalloc.
#include <rocalloc_compat.h>

#include <cstdlib>

struct alignas(512) Aligned {
  char bytes[1536];
};

__global__ void allocate_every_way(void** blocks) {
  blocks += 6 * (blockIdx.x * blockDim.x + threadIdx.x);
  blocks[0] = malloc(48);
  blocks[1] = malloc(0);
  blocks[2] = new int(7);
  blocks[3] = new int[5];
  blocks[4] = new char[0];
#ifdef __NVCC__
  blocks[5] = new Aligned;
#else  // HIP has no over-aligned new in device code
  blocks[5] = new char[sizeof(Aligned)];
#endif
}

__global__ void free_every_way(void** blocks) {
  blocks += 6 * (blockIdx.x * blockDim.x + threadIdx.x);
  free(blocks[0]);
  free(blocks[1]);
  delete static_cast<int*>(blocks[2]);
  delete[] static_cast<int*>(blocks[3]);
  delete[] static_cast<char*>(blocks[4]);
#ifdef __NVCC__
  delete static_cast<Aligned*>(blocks[5]);
#else
  delete[] static_cast<char*>(blocks[5]);
#endif
  free(nullptr);
}

extern "C" void launch_allocate(void** blocks, unsigned threads) {
  hipLaunchKernelGGL(allocate_every_way, dim3(threads / 64), dim3(64), 0, 0, blocks);
}

extern "C" void launch_free(void** blocks, unsigned threads) {
  hipLaunchKernelGGL(free_every_way, dim3(threads / 64), dim3(64), 0, 0, blocks);
}
