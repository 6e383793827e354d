// construct, destroy and Allocator.
#include <rocalloc_host.h>
#include <rocalloc_typed.h>

#include <cstdint>
#include <list>
#include <memory>
#include <numeric>

#include "check.h"

namespace {

constexpr unsigned kThreads = 96;

rocalloc::HostHeap smallest_heap() {
  rocalloc::Options options;
  options.initial = options.limit = 4 << 20;
  return rocalloc::HostHeap(options);
}

struct Token {
  unsigned value;
  __device__ explicit Token(unsigned value) : value(value) {}
  Token(const Token&) = delete;
  __device__ Token(Token&& other) noexcept : value(other.value) { other.value = 0; }
};

struct alignas(1024) Tracked {
  Token token;
  unsigned& destroyed;
  __device__ Tracked(Token&& token, unsigned& destroyed)
      : token(static_cast<Token&&>(token)), destroyed(destroyed) {}
  __device__ ~Tracked() { destroyed += token.value; }
};

struct Pair {
  unsigned first, second;
};

struct TooLarge {
  char bytes[8 << 20];
  __device__ explicit TooLarge(unsigned* built) { *built = 1; }
};

__global__ void make(rocalloc::Heap heap, Tracked** objects, Pair** pairs, unsigned* destroyed) {
  const unsigned i = threadIdx.x;
  objects[i] = i % 3 ? rocalloc::construct<Tracked>(heap, Token(i), destroyed[i]) : nullptr;
  pairs[i] = rocalloc::construct<Pair>(heap, i, 1000 * i);
}

__global__ void unmake(rocalloc::Heap heap, Tracked** objects, Pair** pairs, unsigned* destroyed) {
  const unsigned i = kThreads - 1 - threadIdx.x;
  rocalloc::destroy(heap, objects[i]);
  destroyed[i] += pairs[i]->second - 1000 * pairs[i]->first;
  rocalloc::destroy(heap, pairs[i]);
}

__global__ void ask_too_much(rocalloc::Heap heap, void** results, unsigned* built) {
  results[0] = rocalloc::construct<TooLarge>(heap, built);
  results[1] = rocalloc::Allocator<Pair>(heap).allocate((size_t{1} << 61) + 2);  // wraps to 16
}

}  // namespace

TEST_CASE(objects_are_built_aligned_and_destroyed_once) {
  const rocalloc::HostHeap owner = smallest_heap();
  check::Buffer<Tracked*> objects(kThreads);
  check::Buffer<Pair*> pairs(kThreads);
  check::Buffer<unsigned> destroyed(kThreads);
  hipLaunchKernelGGL(make, dim3(1), dim3(kThreads), 0, 0, owner.heap(), objects.data(),
                     pairs.data(), destroyed.data());
  for (Tracked* object : objects.to_host()) CHECK_EQ(reinterpret_cast<uintptr_t>(object) % 1024, 0);
  CHECK_EQ(owner.stats().live_blocks, kThreads + kThreads / 3 * 2);

  hipLaunchKernelGGL(unmake, dim3(1), dim3(kThreads), 0, 0, owner.heap(), objects.data(),
                     pairs.data(), destroyed.data());
  const std::vector<unsigned> values = destroyed.to_host();
  for (unsigned i = 0; i < kThreads; ++i) CHECK_EQ(values[i], i % 3 ? i : 0);
  CHECK_EQ(owner.stats().live_blocks, 0);
}

TEST_CASE(too_much_gives_null_and_runs_no_constructor) {
  const rocalloc::HostHeap owner = smallest_heap();
  check::Buffer<void*> results(2);
  check::Buffer<unsigned> built(1);
  hipLaunchKernelGGL(ask_too_much, dim3(1), dim3(1), 0, 0, owner.heap(), results.data(),
                     built.data());
  for (void* result : results.to_host()) CHECK(result == nullptr);
  CHECK_EQ(built.to_host()[0], 0);
  CHECK_EQ(owner.stats().failed_allocations, 2);
}

TEST_CASE(allocators_are_equal_when_their_heap_is) {
  const rocalloc::HostHeap first = smallest_heap(), second = smallest_heap();
  const rocalloc::Allocator<int> ints(first.heap());
  const std::allocator_traits<rocalloc::Allocator<int>>::rebind_alloc<Pair> pairs(ints);
  CHECK(ints == pairs);
  CHECK(ints != rocalloc::Allocator<int>(second.heap()));
}

#ifdef ROCALLOC_CPU
__global__ void use_containers(rocalloc::Heap heap, unsigned* sums) {
  const rocalloc::Allocator<unsigned> allocator(heap);
  std::vector<unsigned, rocalloc::Allocator<unsigned>> numbers(allocator);
  for (unsigned i = 0; i <= threadIdx.x; ++i) numbers.push_back(i);
  const std::list copy(numbers.begin(), numbers.end(), allocator);
  sums[threadIdx.x] = std::accumulate(copy.begin(), copy.end(), 0u);
}
#endif

TEST_CASE(standard_containers_accept_the_allocator) {
#ifdef ROCALLOC_CPU
  const rocalloc::HostHeap owner = smallest_heap();
  check::Buffer<unsigned> sums(16);
  hipLaunchKernelGGL(use_containers, dim3(1), dim3(16), 0, 0, owner.heap(), sums.data());
  const std::vector<unsigned> values = sums.to_host();
  for (unsigned i = 0; i < 16; ++i) CHECK_EQ(values[i], i * (i + 1) / 2);
  CHECK_EQ(owner.stats().live_blocks, 0);
#else
  SKIP("the standard containers run in a kernel only on the emulator");
#endif
}
