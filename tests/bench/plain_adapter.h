// An allocator for the cpu back end, with no more than an adapter must have. It never frees.
#include <cstdlib>

#include <rocalloc_compat.h>

struct Adapter {
  struct Heap {
    char* base;
    size_t bytes;
    unsigned long long* used;

    __device__ void* malloc(size_t size) {
      if (size > bytes / 32) return nullptr;
      const unsigned long long start = atomicAdd(used, (size + 7) / 8 * 8);
      return start + size <= bytes ? base + start : nullptr;
    }
    __device__ void free(void* block) {
      if (block == nullptr) std::abort();
    }
  };

  explicit Adapter(size_t bytes) {
    heap_.bytes = bytes;
    hipMalloc(&heap_.base, bytes);
    hipMalloc(&heap_.used, sizeof *heap_.used);
    hipMemset(heap_.used, 0, sizeof *heap_.used);
  }
  ~Adapter() {
    hipFree(heap_.base);
    hipFree(heap_.used);
  }

  Heap heap() { return heap_; }

 private:
  Heap heap_{};
};
