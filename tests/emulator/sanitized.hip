// Uses a growing heap and a server from two host threads, then makes the mistake that it is asked
// for, if any. A sanitizer must be silent about the first part and name the line of the second.
#include <rocalloc.h>
#include <rocalloc_compat.h>
#include <rocalloc_host.h>

#include <cstdio>
#include <string>
#include <thread>

namespace {

namespace hw = rocalloc::detail::hw;

__global__ void work(rocalloc::Heap heap, rocalloc::Client host, unsigned* wrong) {
  const int thread = int(threadIdx.x);
  int* block = static_cast<int*>(heap.malloc(4 + 40 * threadIdx.x));
  *block = host.call<int>(1, thread);
  if (*block != thread + 1) atomicAdd(wrong, 1u);
  heap.free(block);
}

__global__ void abandon_stacks() {
  volatile char frame[256] = {};
  rocalloc::gpu::sync_lanes(rocalloc::gpu::lane_mask());
  if (threadIdx.x == 5 && !frame[threadIdx.x]) hw::trap();
}

__global__ void touch_poison(char* bytes) {
  hw::poison(bytes + 64, 64);
  rocalloc::gpu::sync_lanes(rocalloc::gpu::lane_mask());
  bytes[threadIdx.x] = 1;  // poison
}

__global__ void overrun_stack(int* out) {
  int local[4] = {};
  rocalloc::gpu::sync_lanes(rocalloc::gpu::lane_mask());
  *out = *static_cast<volatile int*>(local + threadIdx.x);  // stack
}

bool use_heap_and_server() {
  rocalloc::Options options;
  options.limit = 64 << 20;
  rocalloc::HostHeap heap(options);
  rocalloc::Server server;
  server.handle<int, int>(1, [](int x) { return x + 1; });
  unsigned wrong = 0;
  const auto launch = [&] {
    hipLaunchKernelGGL(work, 2, 100, 0, 0, heap.heap(), server.client(), &wrong);
  };
  std::thread other(launch);
  launch();
  other.join();
  heap.verify();
  return heap.stats().live_blocks == 0 && heap.trim() > 0 && wrong == 0;
}

}  // namespace

int main(int argc, char** argv) {
  hipLaunchKernelGGL(abandon_stacks, 2, 100, 0, 0);
  if (hipDeviceSynchronize() == hipSuccess || !use_heap_and_server()) return 2;
  std::puts("clean");
  std::fflush(stdout);

  const std::string mistake = argc > 1 ? argv[1] : "";
  int* memory = nullptr;
  if (hipMalloc(&memory, 1 << 20) != hipSuccess) return 2;
  if (mistake == "poison") {
    hipLaunchKernelGGL(touch_poison, 1, 65, 0, 0, reinterpret_cast<char*>(memory));
  } else if (mistake == "stack") {
    hipLaunchKernelGGL(overrun_stack, 1, 5, 0, 0, memory);
  } else if (mistake == "threads") {
    std::thread other([=] { *memory = 1; });  // threads
    *static_cast<volatile int*>(memory) = 2;
    other.join();
  }
  return hipFree(memory);
}
