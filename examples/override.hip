// A kernel that uses plain malloc, free, new and delete. Built as it is, it runs on the vendor's
// heap. Built with -DUSE_ROCALLOC, the same kernel runs on rocalloc's. override.py does both.
#include <rocalloc_compat.h>
#ifdef USE_ROCALLOC
#include <rocalloc_host.h>
#include <rocalloc_override.h>
#endif

#include <chrono>
#include <cstdio>
#include <cstdlib>

struct Node {
  unsigned* values;
  Node* next;
};

__global__ void sum_lists(unsigned long long* total) {
  const unsigned count = 1 + threadIdx.x % 16;
  Node* head = nullptr;
  for (int i = 0; i < 4; ++i) {
    head = new Node{static_cast<unsigned*>(malloc(count * sizeof(unsigned))), head};
    for (unsigned j = 0; j < count; ++j) head->values[j] = j;
  }
  unsigned long long sum = 0;
  while (Node* node = head) {
    for (unsigned j = 0; j < count; ++j) sum += node->values[j];
    head = node->next;
    free(node->values);
    delete node;
  }
  atomicAdd(total, sum);
}

int main() {
#ifdef USE_ROCALLOC
  rocalloc::HostHeap owner;
  rocalloc::bind_override(owner.heap());
#elif defined(__NVCC__)
  cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 << 20);
#endif
  unsigned long long *total = nullptr, sum = 0;
  if (hipMalloc(reinterpret_cast<void**>(&total), sizeof sum) != hipSuccess) return 1;
  std::chrono::duration<double> time{};
  for (int run = 0; run < 2; ++run) {  // The first one warms up.
    if (hipMemset(total, 0, sizeof sum) != hipSuccess) return 1;
    const auto start = std::chrono::steady_clock::now();
    hipLaunchKernelGGL(sum_lists, dim3(512), dim3(256), 0, 0, total);
    if (hipMemcpy(&sum, total, sizeof sum, hipMemcpyDeviceToHost) != hipSuccess) return 1;
    time = std::chrono::steady_clock::now() - start;
  }
  std::printf("%llu %.9f\n", sum, time.count());
}
