// What each call of rocalloc::Heap promises.
#include <cstring>
#include <type_traits>

#include "heap_driver.h"

using namespace driver;

static_assert(sizeof(Heap) == sizeof(void*));
static_assert(std::is_trivially_copyable_v<Heap> &&
              std::is_trivially_default_constructible_v<Heap>);

namespace {

// Whether a lone thread's call gave a block.
bool gives_block(const HostHeap& owner, Blocks& one, Op op, u64 size, u64 argument = 0) {
  return run(owner, one, every(op, size, argument)) == 0;
}

std::vector<unsigned char> contents(const Block& block) {
  std::vector<unsigned char> bytes(block.size);
  runtime::copy(bytes.data(), block.pointer, block.size);
  return bytes;
}

// The driver's checks read samples only, so these kernels and host copies cover every byte.
__global__ void dirty(Heap heap, u64 size) {
  void* block = heap.malloc(size);
  memset(block, 0xff, heap.usable_size(block));
  heap.free(block);
}

__global__ void call_calloc(Heap heap, u64 count, u64 size, Block* out) {
  *out = {heap.calloc(count, size), count * size};
}

__global__ void call_realloc(Heap heap, Block* block, u64 size) {
  *block = {heap.realloc(block->pointer, size), size};
}

}  // namespace

TEST_CASE(any_one_lane_can_allocate_alone) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  for (const u64 lane : {0, 1, 31, 32, 62, 63}) {
    Blocks blocks(64);
    CHECK_EQ(run(owner, blocks, [&](u64 i) { return i == lane ? Call{Op::malloc, 40} : Call{}; }),
             0u);
    expect_live(owner, {blocks[lane]});
    free_all(owner, blocks);
  }
  expect_empty(owner);
}

TEST_CASE(small_multiples_of_16_are_served_exactly) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  Blocks blocks(128);
  CHECK_EQ(run(owner, blocks, [](u64 i) { return Call{Op::malloc, i + 1}; }), 0u);
  for (u64 i = 0; i < blocks.size(); ++i) CHECK_EQ(blocks[i].size, (i + 16) / 16 * 16);
  expect_live(owner, blocks);
}

TEST_CASE(sizes_around_every_class_edge_fit_and_waste_little) {
  std::vector<u64> sizes;
  for (u64 power = 128; power <= 2 * MiB; power *= 2) {
    for (u64 edge = power; edge < 2 * power; edge += power / 8) {
      sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
    }
  }
  const HostHeap owner = fixed_heap(GiB);
  Blocks blocks(sizes.size());
  CHECK_EQ(run(owner, blocks, [&](u64 i) { return Call{Op::malloc, sizes[i]}; }), 0u);
  for (u64 i = 0; i < blocks.size(); ++i) CHECK(blocks[i].size <= sizes[i] + sizes[i] / 4);
  expect_live(owner, blocks);
  free_all(owner, blocks);
  expect_empty(owner);
}

TEST_CASE(one_block_can_fill_the_longest_free_run) {
  for (const u64 bytes : {kSmallestHeap, 32 * MiB}) {
    const HostHeap owner = fixed_heap(bytes);
    u64 longest = 0;
    for (const rocalloc::Span& region : owner.regions())
      longest = std::max<u64>(longest, region.size);
    CHECK(longest >= bytes / 10 * 9);
    CHECK(try_allocate(owner, 1, longest + 1).empty());
    expect_live(owner, allocate(owner, 1, longest));
  }
}

TEST_CASE(a_block_fits_any_free_run_wherever_it_lies) {
  const HostHeap owner = fixed_heap(8 * MiB);
  Blocks pages = fill(owner, kPage);
  for (const u64 length : {5, 20, 32, 33, 70}) {
    pages = by_address(pages);
    // The run starts three pages short of a 2 MiB boundary.
    u64 first = 0;
    while (address(pages[first]) / kPage % 32 != 29) ++first;
    free_if(owner, pages, [&](u64 i) { return i >= first && i < first + length; });
    Blocks run_of_pages = allocate(owner, 1, length * kPage);
    expect_live(owner, joined(pages, run_of_pages));
    free_all(owner, run_of_pages);
    pages = joined(pages, allocate(owner, length, kPage));
  }
}

TEST_CASE(size_zero_gives_null_and_is_no_failure) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  const Call calls[] = {{Op::malloc, 0},    {Op::calloc, 0, 8},
                        {Op::calloc, 8, 0}, {Op::aligned_alloc, 0, 64},
                        {Op::realloc, 0},   {Op::malloc, 24}};
  Blocks blocks(6 * 20);
  CHECK_EQ(run(owner, blocks, [&](u64 i) { return calls[i % 6]; }), 5u * 20);
  CHECK_EQ(owner.stats().failed_allocations, 0u);
  expect_live(owner, blocks);
}

TEST_CASE(freeing_null_does_nothing) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  const Blocks kept = allocate(owner, 10, 32);
  Blocks blocks(128);
  run(owner, blocks, [](u64 i) { return i < 64 && i % 3 == 1 ? Call{Op::malloc, 32} : Call{}; });
  free_all(owner, blocks);
  expect_live(owner, kept);
}

TEST_CASE(five_sizes_share_the_smallest_heap) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  const u64 sizes[] = {16, 300, 4 * KiB, 50 * KiB, 200 * KiB};
  Blocks blocks(5);
  CHECK_EQ(run(owner, blocks, [&](u64 i) { return Call{Op::malloc, sizes[i]}; }), 0u);
  expect_live(owner, blocks);
}

TEST_CASE(huge_sizes_give_null_and_never_a_short_block) {
  const u64 most = ~u64{0};
  const std::vector<u64> sizes = {u64{1} << 31,
                                  u64{1} << 32,
                                  (u64{1} << 32) + 16,
                                  u64{1} << 47,
                                  u64{1} << 48,
                                  (u64{1} << 48) + MiB,
                                  u64{1} << 63,
                                  most - 2 * MiB,
                                  most - kPage + 2,
                                  most - 14,
                                  most};
  for (const u64 initial : {u64{0}, 8 * MiB}) {
    const HostHeap owner = growing_heap(8 * MiB, initial);
    for (const Op op : {Op::malloc, Op::calloc, Op::aligned_alloc, Op::realloc}) {
      const u64 argument = op == Op::aligned_alloc ? 4096 : 1;
      Blocks blocks(sizes.size());
      CHECK_EQ(run(owner, blocks, [&](u64 i) { return Call{op, sizes[i], argument}; }),
               sizes.size());
    }
    CHECK_EQ(owner.stats().failed_allocations, 4 * sizes.size());
    CHECK_EQ(owner.stats().host_calls, 0u);
    expect_live(owner, allocate(owner, 1, 16));
  }
}

TEST_CASE(calloc_zeroes_every_byte_of_reused_memory) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  for (const u64 size : {u64{1}, u64{21}, u64{1001}, 70 * KiB + 1, 333 * KiB + 5}) {
    check::Buffer<Block> out(1);
    hipLaunchKernelGGL(dirty, dim3(1), dim3(2), 0, nullptr, owner.heap(), 3 * size);
    hipLaunchKernelGGL(call_calloc, dim3(1), dim3(1), 0, nullptr, owner.heap(), u64{3}, size,
                       out.data());
    check::sync();
    CHECK(contents(out.to_host()[0]) == std::vector<unsigned char>(3 * size));
  }
}

TEST_CASE(calloc_zeroes_a_heap_that_was_full_of_patterns) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  Blocks blocks = fill(owner, 4 * KiB);
  free_all(owner, blocks);
  blocks.resize(200);
  CHECK_EQ(run(owner, blocks, [](u64 i) { return Call{Op::calloc, 1 + i % 7 * 90, 1 + i % 5}; }),
           0u);
  expect_live(owner, blocks);
}

TEST_CASE(calloc_gives_null_when_the_product_overflows) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  const u64 most = ~u64{0};
  const u64 factors[][2] = {{u64{1} << 32, u64{1} << 32},
                            {(u64{1} << 60) + 1, 16},
                            {16, (u64{1} << 60) + 1},
                            {most, most},
                            {most / 3 + 1, 3},
                            {(u64{1} << 63) + 8, 2}};
  Blocks blocks(6);
  CHECK_EQ(
      run(owner, blocks, [&](u64 i) { return Call{Op::calloc, factors[i][0], factors[i][1]}; }),
      6u);
  expect_empty(owner);
}

TEST_CASE(realloc_keeps_every_byte_on_the_way_up_and_down) {
  const HostHeap owner = fixed_heap(32 * MiB);
  std::vector<u64> sizes;
  for (u64 size = 16; size <= 8 * MiB; size *= 2) sizes.push_back(size - size / 16 % 7);
  sizes.insert(sizes.end(), {3 * MiB, 300 * KiB + 1, 70 * KiB, 999, 33, 16});
  check::Buffer<Block> block(1);
  std::vector<unsigned char> expected;
  Random random(1);
  for (const u64 size : sizes) {
    hipLaunchKernelGGL(call_realloc, dim3(1), dim3(1), 0, nullptr, owner.heap(), block.data(),
                       size);
    check::sync();
    const Block now = block.to_host()[0];
    CHECK(now.pointer != nullptr);
    expected.resize(std::min<u64>(expected.size(), size));
    CHECK(std::equal(expected.begin(), expected.end(), contents(now).begin()));
    while (expected.size() < size) expected.push_back(static_cast<unsigned char>(random.next()));
    runtime::copy(now.pointer, expected.data(), size);
    CHECK_EQ(owner.stats().live_blocks, 1u);
  }
}

TEST_CASE(a_failed_realloc_leaves_the_block_whole) {
  for (const u64 initial : {u64{0}, 16 * MiB}) {
    const HostHeap owner = growing_heap(16 * MiB, initial);
    for (const u64 size : {u64{16}, 8 * MiB}) {
      Blocks one = allocate(owner, 1, size);
      CHECK(!gives_block(owner, one, Op::realloc, 17 * MiB));
      CHECK(!gives_block(owner, one, Op::realloc, ~u64{0}));
      expect_live(owner, one);
      free_all(owner, one);
    }
    CHECK_EQ(owner.stats().failed_allocations, 4u);
  }
}

TEST_CASE(realloc_of_null_allocates_and_realloc_to_zero_frees) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  Blocks blocks(100);
  CHECK_EQ(run(owner, blocks, every(Op::realloc, 100)), 0u);
  expect_live(owner, blocks);
  CHECK_EQ(run(owner, blocks, every(Op::realloc, 0)), 100u);
  expect_empty(owner);
  CHECK_EQ(owner.stats().failed_allocations, 0u);
}

TEST_CASE(realloc_keeps_the_pointer_down_to_half_the_usable_size) {
  const HostHeap owner = fixed_heap(16 * MiB);
  for (const u64 size : {u64{16}, u64{48}, u64{1000}, 100 * KiB, 3 * MiB}) {
    Blocks one = allocate(owner, 1, size);
    const Block first = one[0];
    for (const u64 smaller : {first.size, first.size - 1, first.size / 2}) {
      CHECK(gives_block(owner, one, Op::realloc, smaller));
      CHECK_EQ(address(one[0]), address(first));
    }
    free_all(owner, one);
  }
}

TEST_CASE(shrinking_never_fails_even_in_a_full_heap) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  Blocks blocks = allocate(owner, 1, MiB);
  blocks = joined(blocks, fill(owner, 16 * KiB));
  const u64 failures = owner.stats().failed_allocations;
  CHECK_EQ(run(owner, blocks, every(Op::realloc, 16)), 0u);
  CHECK_EQ(owner.stats().failed_allocations, failures);
  expect_live(owner, blocks);
}

TEST_CASE(aligned_alloc_serves_every_power_of_two_to_2_mib) {
  const u64 sizes[] = {1, 48, 1100, 70 * KiB, 300 * KiB, 2 * MiB + 1};
  const HostHeap owner = fixed_heap(GiB);
  Blocks blocks(22 * 6 * 3);
  const auto call = [&](u64 i) {
    return Call{Op::aligned_alloc, sizes[i / 22 % 6], u64{1} << i % 22};
  };
  CHECK_EQ(run(owner, blocks, call), 0u);
  expect_live(owner, blocks);
  free_all(owner, blocks);
  expect_empty(owner);
}

TEST_CASE(aligned_alloc_gives_null_for_any_other_alignment) {
  const HostHeap owner = fixed_heap(16 * MiB);
  const u64 alignments[] = {0, 3, 30, 48, 3 * MiB, 4 * MiB, (u64{1} << 32) + 64, u64{1} << 63};
  Blocks blocks(8);
  CHECK_EQ(run(owner, blocks, [&](u64 i) { return Call{Op::aligned_alloc, 64, alignments[i]}; }),
           8u);
  CHECK_EQ(owner.stats().failed_allocations, 0u);
  expect_empty(owner);
}

TEST_CASE(each_lane_may_make_its_own_call_with_its_own_arguments) {
  const HostHeap owner = fixed_heap(scaled(64 * MiB, 2 * GiB));
  Blocks blocks(scaled(300, 1 << 17));
  Random random(2);
  for (int round = 0; round < 6; ++round) {
    const auto call = [&](u64 i) {
      const u64 size = log_uniform(random, 0, random.one_in(100) ? 20 : 12);
      if (blocks[i].pointer) return Call{random.one_in(2) ? Op::free : Op::realloc, size};
      const Call fresh[] = {
          {Op::malloc, size}, {Op::calloc, size, 2}, {Op::aligned_alloc, size, 256}};
      return fresh[random.below(3)];
    };
    CHECK_EQ(run(owner, blocks, call), 0u);
    audit(owner, blocks);
    std::reverse(blocks.begin(), blocks.end());
  }
  free_all(owner, blocks);
  expect_empty(owner);
}
