// Each thread builds a list whose length it cannot know in advance: the Collatz path of its number.
#include <rocalloc_compat.h>
#include <rocalloc_host.h>

#include <cstdio>

__global__ void build_paths(rocalloc::Heap heap) {
  unsigned* path = nullptr;
  unsigned length = 0;
  for (unsigned n = 2 + blockIdx.x * blockDim.x + threadIdx.x; n > 1;) {
    void* longer = heap.realloc(path, (length + 1) * sizeof(unsigned));
    if (!longer) break;  // The heap is full, and `path` is still whole.
    path = static_cast<unsigned*>(longer);
    path[length++] = n = n % 2 ? 3 * n + 1 : n / 2;
  }
}

int main() {
  rocalloc::Options options;
  options.limit = 1 << 30;  // The heap starts empty, and grows while the kernel runs.
  rocalloc::HostHeap owner(options);
  hipLaunchKernelGGL(build_paths, dim3(4), dim3(64), 0, 0, owner.heap());

  const rocalloc::Stats stats = owner.stats();  // waits for the kernel
  std::printf("%zu lists in %zu bytes\n", size_t{stats.live_blocks}, size_t{stats.live_bytes});
  owner.reset();  // frees them all
}
