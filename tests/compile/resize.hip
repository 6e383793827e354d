// Compiled and read, never run. realloc holds the copy loop, which calloc shares.
#include <rocalloc.h>

extern "C" __global__ void resize(rocalloc::Heap heap, void** blocks, const unsigned* sizes) {
  const unsigned thread = rocalloc::detail::hw::thread_id().thread.x;
  blocks[thread] = heap.realloc(blocks[thread], sizes[thread]);
}
