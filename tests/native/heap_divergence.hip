// Callers whose lanes go different ways. test_compilers.py builds this file at every level of
// optimisation, since a compiler may merge or split the paths around a wave call.
#include "heap_driver.h"

using namespace driver;

namespace {

// Lanes reach one copy of the heap's code from different places, and at different depths.
__device__ __attribute__((noinline)) void* take(Heap heap, u64 size) { return heap.malloc(size); }
__device__ __attribute__((noinline)) void give(Heap heap, void* block) { heap.free(block); }

struct Report {
  Block kept;
  u32 faults = 0;
};

__device__ void keep(Heap heap, void* pointer, u64 size, u64 tag, Report& report) {
  report.kept = {};
  report.faults +=
      !pointer || adopt(heap, {Op::malloc, size, 0, tag}, pointer, report.kept) != Fault::none;
}

__device__ void check_kept(Heap heap, Report& report) {
  report.faults += inspect(heap, report.kept) != Fault::none;
}

template <u32 kDepth>
__device__ __attribute__((noinline)) u32 nest(Heap heap, u32 depth, u64 tag) {
  Report report;
  keep(heap, take(heap, 16 + depth * 200), 16, tag, report);
  if constexpr (kDepth != 0) {
    if (depth != 0) report.faults += nest<kDepth - 1>(heap, depth - 1, mix(tag));
  }
  check_kept(heap, report);
  give(heap, report.kept.pointer);
  return report.faults;
}

__global__ void wander(Heap heap, u32 rounds, Report* reports) {
  const u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const u32 thread =
      ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  Random random(7, thread);
  Report& report = reports[thread];
  if (random.one_in(9)) return;
  for (u32 round = random.below(rounds); round < rounds; ++round) {
    const u64 size = u64{1 + random.below(40)} << (random.one_in(200) ? 13 : random.below(6));
    check_kept(heap, report);
    switch (random.below(5)) {
      case 0:
        heap.free(report.kept.pointer);
        keep(heap, heap.malloc(size), size, random.next(), report);
        continue;
      case 1:
        give(heap, report.kept.pointer);
        keep(heap, take(heap, size), size, random.next(), report);
        break;
      case 2:
        report.faults += nest<2>(heap, random.below(3), random.next());
        break;
      case 3:
        while (!random.one_in(3)) give(heap, take(heap, random.below(3) * size));
        if (random.one_in(8)) return;
        break;
      default:
        keep(heap, heap.realloc(report.kept.pointer, size), size, random.next(), report);
    }
    if (thread % 3 == 0) give(heap, nullptr);
  }
}

void expect_sound(dim3 grid, dim3 block) {
  const HostHeap owner = growing_heap(4 * GiB);
  const u64 threads = u64{grid.x} * grid.y * grid.z * block.x * block.y * block.z;
  check::Buffer<Report> reports(threads);
  hipLaunchKernelGGL(wander, grid, block, 0, nullptr, owner.heap(), static_cast<u32>(scaled(5, 16)),
                     reports.data());
  Blocks kept;
  for (const Report& report : reports.to_host()) {
    CHECK_EQ(report.faults, 0u);
    kept.push_back(report.kept);
  }
  CHECK(without_nulls(kept).size() > threads / 4);
  CHECK_EQ(audit(owner, kept).failed_allocations, 0u);
}

// Lanes of one wave outgrow their blocks at different times, so several calls are under way at
// once.
struct Text {
  Heap heap;
  char* data = nullptr;
  u64 size = 0;
  u64 capacity = 0;

  __device__ __attribute__((noinline)) void grow() {
    capacity = capacity != 0 ? 2 * capacity : 16;
    data = static_cast<char*>(heap.realloc(data, capacity));
  }
  __device__ void add(char letter) {
    if (size == capacity) grow();
    data[size++] = letter;
  }
};

__device__ char letter_at(u32 thread, u64 place) { return static_cast<char>(thread * 7 + place); }

__global__ void write_texts(Heap heap, u32* wrong) {
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  Random random(11, thread);
  Text text{heap};
  while (!random.one_in(30)) {
    if (random.one_in(2)) {
      text.add(letter_at(thread, text.size));
    } else {
      for (u32 more = random.below(6); more != 0; --more) text.add(letter_at(thread, text.size));
    }
  }
  for (u64 place = 0; place < text.size; ++place) {
    if (text.data[place] != letter_at(thread, place)) atomicAdd(wrong, 1u);
  }
  heap.free(text.data);
}

u32 blocks(u32 on_gpu) { return static_cast<u32>(scaled(2, on_gpu)); }

}  // namespace

TEST_CASE(divergent_callers_in_whole_waves) { expect_sound(dim3(blocks(256)), dim3(128)); }

TEST_CASE(divergent_callers_in_blocks_of_odd_sizes) {
  for (const u32 size : {1, 31, 33, 65, 100})
    expect_sound(dim3(blocks(64) * (size == 1 ? 10 : 1)), dim3(size));
}

TEST_CASE(divergent_callers_in_three_dimensions) {
  expect_sound(dim3(blocks(16), 1, 2), dim3(5, 3, 7));
  expect_sound(dim3(1, blocks(64), 1), dim3(2, 9, 4));
}

TEST_CASE(calls_of_one_wave_overlap) {
  const HostHeap owner = growing_heap(4 * GiB);
  check::Buffer<u32> wrong(1);
  hipLaunchKernelGGL(write_texts, dim3(blocks(2048)), dim3(128), 0, nullptr, owner.heap(),
                     wrong.data());
  CHECK_EQ(wrong.to_host()[0], 0u);
  expect_empty(owner);
}
