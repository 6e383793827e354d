// An allocator for the cpu back end, with another fault at each fixed size. It never frees.
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include <rocalloc_compat.h>

struct Adapter {
  struct Heap {
    char* base;
    size_t bytes;
    unsigned long long* used;

    __device__ void* malloc(size_t size) const {
      if (size == 16) return nullptr;
      if (size == 64) std::raise(SIGKILL);
      if (size == 256) pause();
      if (size == 4096) return base;
      const unsigned long long start = atomicAdd(used, size);
      return start + size <= bytes ? base + start : nullptr;
    }
    __device__ void free(void*) const {}
  };

  explicit Adapter(size_t bytes) {
    std::puts("{a line that is not a measurement}");
    heap_.bytes = bytes;
    hipMalloc(&heap_.base, bytes);
    hipMalloc(&heap_.used, sizeof *heap_.used);
    hipMemset(heap_.used, 0, sizeof *heap_.used);
  }
  ~Adapter() {
    hipFree(heap_.base);
    hipFree(heap_.used);
  }

  Heap heap() const { return heap_; }

 private:
  Heap heap_{};
};
