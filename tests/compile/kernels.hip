// Kernels that are compiled and read, never run. They need no vendor's header.
#include <rocalloc.h>

extern "C" __global__ void allocate(rocalloc::Heap heap, void** blocks, const unsigned* sizes) {
  const unsigned thread = rocalloc::detail::hw::thread_id().thread.x;
  blocks[thread] = heap.malloc(sizes[thread]);
}

extern "C" __global__ void release(rocalloc::Heap heap, void** blocks) {
  heap.free(blocks[rocalloc::detail::hw::thread_id().thread.x]);
}

extern "C" __global__ void churn(rocalloc::Heap heap, const unsigned* sizes, int rounds) {
  const unsigned size = sizes[rocalloc::detail::hw::thread_id().thread.x];
  for (int round = 0; round < rounds; ++round) {
    auto* block = static_cast<int*>(heap.malloc(size));
    if (block != nullptr) *block = round;
    heap.free(block);
  }
}
