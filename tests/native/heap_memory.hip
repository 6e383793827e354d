// How a heap uses its memory, and what its host owner promises.
#include <type_traits>
#include <utility>

#include "heap_driver.h"

using namespace driver;

static_assert(!std::is_copy_constructible_v<HostHeap> && std::is_move_constructible_v<HostHeap>);

namespace {

struct Node {
  u64 next;
  u64 value;
};

__global__ void build_lists(void* handle, u32 length, u64* heads) {
  Heap heap(handle);
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (u32 i = 0; i < length; ++i) {
    auto* node = static_cast<Node*>(heap.malloc(sizeof(Node)));
    *node = {heads[thread], thread * length + i};
    heads[thread] = reinterpret_cast<u64>(node);
  }
}

template <class T>
T read(const T* word) {
  T value;
  runtime::copy(&value, word, sizeof value);
  return value;
}

template <class T>
void flip(T* word, u64 bits) {
  const T flipped = read(word) ^ static_cast<T>(bits);
  runtime::copy(word, &flipped, sizeof flipped);
}

}  // namespace

TEST_CASE(a_full_heap_counts_its_nulls_and_works_after_a_free) {
  const HostHeap owner = fixed_heap(kSmallestHeap);
  const u64 requests = scaled(3000, 1 << 20);
  Blocks blocks = try_allocate(owner, requests, 4 * KiB);
  CHECK_EQ(blocks.size(), capacity(owner) / (4 * KiB));
  CHECK_EQ(owner.stats().failed_allocations, requests - blocks.size());
  free_if(owner, blocks, [](u64 i) { return i == 77; });
  const Blocks again = try_allocate(owner, 100, 4 * KiB);
  CHECK_EQ(again.size(), 1u);
  expect_live(owner, joined(blocks, again));
}

TEST_CASE(memory_passes_between_size_classes_without_loss) {
  const HostHeap owner = fixed_heap(scaled(kSmallestHeap, 16 * MiB));
  const Blocks pinned = check::on_gpu() ? Blocks() : leave_pages(owner, 3);
  const u64 room = capacity(owner) - owner.stats().live_bytes;
  for (const u64 size : {8 * KiB, u64{16}, 8 * KiB, kPage, u64{256}}) {
    Blocks blocks = fill(owner, size);
    CHECK_EQ(blocks.size(), room / size);
    free_all(owner, blocks);
  }
  expect_live(owner, pinned);
}

TEST_CASE(small_blocks_give_their_pages_back_to_large_ones) {
  const HostHeap owner = fixed_heap(8 * MiB);
  Blocks blocks(500);
  Random random(3);
  CHECK_EQ(run<kPlainCalls>(owner, blocks,
                            [&](u64) { return Call{Op::malloc, log_uniform(random, 4, 10)}; }),
           0u);
  free_all(owner, blocks);
  expect_live(owner, allocate(owner, 1, capacity(owner)));
}

TEST_CASE(scattered_holes_are_all_used_again) {
  const HostHeap owner = fixed_heap(scaled(kSmallestHeap, 64 * MiB));
  const u64 size = scaled(1280, 80);
  Blocks blocks = fill(owner, size);
  Random random(4);
  for (const u32 percent : {90, 50, 1}) {
    const u64 freed = free_if(owner, blocks, [&](u64) { return random.below(100) < percent; });
    const Blocks again = try_allocate(owner, freed + 100, size);
    CHECK_EQ(again.size(), freed);
    blocks = joined(blocks, again);
  }
  expect_live(owner, blocks);
}

TEST_CASE(slabs_with_much_room_are_used_before_free_pages) {
  const HostHeap owner = fixed_heap(scaled(64 * MiB, 2 * GiB));
  const u64 count = scaled(2000, 1 << 18);
  Blocks survivors;
  for (int round = 0; round < 10; ++round) {
    Blocks blocks = allocate(owner, count, 512);
    free_if(owner, blocks, [](u64 i) { return i % 16 != 0; });
    survivors = joined(survivors, blocks);
  }
  // Each round leaves blocks on every page that it used, so with no reuse there would be ten
  // shares. A slot's last two slabs are not reused yet, and each may hold a whole share.
  CHECK(audit(owner, survivors).occupied_bytes <= 5 * count * 512);
}

TEST_CASE(a_heap_in_a_misaligned_buffer_stays_inside_it) {
  constexpr unsigned char kUntouched = 0xa5;
  const u64 bytes = kSmallestHeap + 12345;
  std::vector<unsigned char> expected(bytes + 4 * kPage, kUntouched);
  for (const u64 offset : {u64{1}, kPage - 7, kPage + 24}) {
    check::Buffer<unsigned char> buffer(expected.size());
    runtime::copy(buffer.data(), expected.data(), expected.size());
    unsigned char* start = buffer.data() + offset;
    {
      HostHeap owner(start, bytes);
      Blocks blocks = allocate(owner, 100, 48);
      blocks = joined(blocks, fill(owner, 8 * KiB));
      CHECK(owner.stats().live_bytes > bytes / 10 * 8);
      CHECK(owner.stats().committed_bytes <= bytes);
      expect_live(owner, blocks);
      free_all(owner, blocks);
      CHECK_EQ(owner.trim(), 0u);
      owner.reset();
    }
    std::vector<unsigned char> after = buffer.to_host();
    std::fill_n(after.data() + offset, bytes, kUntouched);
    CHECK(after == expected);
  }
}

TEST_CASE(a_buffer_that_cannot_hold_a_heap_is_refused) {
  check::Buffer<char> buffer(kSmallestHeap);
  CHECK_THROWS(HostHeap(buffer.data(), kSmallestHeap - 1), "4 MiB");
  CHECK_THROWS(HostHeap(nullptr, kSmallestHeap), "buffer");
  const HostHeap owner(buffer.data(), kSmallestHeap);
  expect_live(owner, allocate(owner, 1, MiB));
}

TEST_CASE(bad_options_are_refused_by_name) {
  CHECK_THROWS(growing_heap(0), "limit");
  CHECK_THROWS(fixed_heap(kSmallestHeap - 1), "4 MiB");
  CHECK_THROWS(growing_heap(8 * MiB, 16 * MiB), "initial");
  rocalloc::Options options;
  options.device = runtime::device_count();
  CHECK_THROWS(HostHeap(options), "device");
}

TEST_CASE(default_options_serve_many_tiny_blocks) {
  const HostHeap owner;
  const Blocks blocks = allocate(owner, scaled(1 << 14, 1 << 18), 16);
  audit(owner, blocks);
  CHECK_EQ(owner.stats().failed_allocations, 0u);
}

TEST_CASE(leaks_show_in_stats_and_reset_regains_them) {
  HostHeap owner = fixed_heap(kSmallestHeap);
  for (u64 launch = 1; launch <= 4; ++launch) {
    allocate(owner, 100, 96);
    allocate(owner, 1, 5 * kPage);
    CHECK_EQ(owner.stats().live_blocks, launch * 101);
    CHECK_EQ(owner.stats().live_bytes, launch * (100 * 96 + 5 * kPage));
  }
  fill(owner, 8 * KiB);
  owner.reset();
  expect_empty(owner);
  CHECK_EQ(fill(owner, 8 * KiB).size(), capacity(owner) / (8 * KiB));
}

TEST_CASE(stats_count_each_class) {
  const HostHeap owner = fixed_heap(16 * MiB);
  allocate(owner, 70, 32);
  allocate(owner, 3, 1024);
  allocate(owner, 2, MiB);
  const rocalloc::Stats stats = owner.stats();
  const u64 expected[][3] = {{32, 70, 70 * 32}, {1024, 3, 3 * 1024}, {0, 2, 2 * MiB}};
  CHECK_EQ(stats.classes.size(), 3u);
  for (u64 i = 0; i < 3; ++i) {
    CHECK_EQ(stats.classes[i].block_size, expected[i][0]);
    CHECK_EQ(stats.classes[i].live_blocks, expected[i][1]);
    CHECK_EQ(stats.classes[i].live_bytes, expected[i][2]);
    CHECK(stats.classes[i].reserved_bytes >= std::max(kPage, expected[i][2]));
  }
  CHECK_EQ(stats.committed_bytes, 16 * MiB);
  CHECK_EQ(stats.host_calls, 0u);
}

TEST_CASE(the_host_can_copy_a_structure_that_a_kernel_built) {
  constexpr u32 kThreads = 100;
  constexpr u32 kLength = 5;
  const HostHeap owner = growing_heap(64 * MiB);
  check::Buffer<u64> heads(kThreads);
  hipLaunchKernelGGL(build_lists, dim3(1), dim3(kThreads), 0, nullptr, owner.heap().handle(),
                     kLength, heads.data());
  const std::vector<rocalloc::Span> blocks = owner.blocks();
  CHECK_EQ(blocks.size(), kThreads * kLength);
  const rocalloc::Span region = owner.regions().front();
  std::vector<Node> image(region.size / sizeof(Node));
  runtime::copy(image.data(), reinterpret_cast<void*>(region.address), region.size);
  u64 expected = kThreads * kLength;
  const std::vector<u64> starts = heads.to_host();
  for (auto head = starts.rbegin(); head != starts.rend(); ++head) {
    for (u64 at = *head; at != 0;) {
      CHECK(
          std::any_of(blocks.begin(), blocks.end(), [&](auto span) { return span.address == at; }));
      const Node node = image.at((at - region.address) / sizeof(Node));
      CHECK_EQ(node.value, --expected);
      at = node.next;
    }
  }
  CHECK_EQ(expected, 0u);
}

TEST_CASE(heaps_in_one_process_are_independent) {
  HostHeap first = fixed_heap(kSmallestHeap);
  const HostHeap second = growing_heap(32 * MiB);
  const HostHeap third = growing_heap(32 * MiB);
  fill(first, 32 * KiB);
  const Blocks in_second = allocate(second, 300, 32 * KiB);
  const Blocks in_third = allocate(third, 200, 100);
  CHECK_EQ(second.stats().failed_allocations, 0u);
  first.reset();
  first = growing_heap(8 * MiB);
  expect_live(second, in_second);
  expect_live(third, in_third);
}

TEST_CASE(moving_an_owner_keeps_its_heap) {
  HostHeap first = growing_heap(16 * MiB);
  const void* handle = first.heap().handle();
  const Blocks blocks = allocate(first, 10, 64);
  const HostHeap second = std::move(first);
  CHECK(second.heap().handle() == handle);
  expect_live(second, joined(blocks, allocate(second, 1, 8 * MiB)));
  CHECK_THROWS(first.stats(), "moved");  // NOLINT(bugprone-use-after-move)
}

TEST_CASE(host_calls_wait_for_a_running_kernel) {
  HostHeap owner = growing_heap(GiB);
  Blocks blocks(scaled(200, 1 << 18));
  Launch launch(blocks, every(Op::malloc, 1000));
  launch.start(owner.heap());
  CHECK_EQ(owner.stats().live_blocks, blocks.size());
  CHECK_EQ(launch.finish(), 0u);
  Blocks more(blocks.size());
  Launch again(more, every(Op::malloc, 2000));
  again.start(owner.heap());
  owner = fixed_heap(kSmallestHeap);
  CHECK_EQ(again.finish(), 0u);
}

TEST_CASE(one_stream_frees_while_another_allocates) {
  const HostHeap owner = growing_heap(GiB);
  hipStream_t streams[2];
  for (hipStream_t& stream : streams) CHECK(hipStreamCreate(&stream) == hipSuccess);
  const u64 count = scaled(300, 1 << 16);
  Blocks older = allocate(owner, count, 200);
  for (u64 round = 0; round < 4; ++round) {
    Blocks newer(count);
    Launch freeing(older, every(Op::free));
    Launch allocating(newer, every(Op::malloc, 200 << round / 2));
    freeing.start(owner.heap(), 256, streams[round % 2]);
    allocating.start(owner.heap(), 256, streams[1 - round % 2]);
    CHECK_EQ(freeing.finish() + allocating.finish(), 0u);
    older = newer;
  }
  expect_live(owner, older);
  for (hipStream_t stream : streams) CHECK(hipStreamDestroy(stream) == hipSuccess);
}

TEST_CASE(verify_names_each_kind_of_damage) {
  using namespace rocalloc::detail;
  const HostHeap owner = fixed_heap(kSmallestHeap);
  const Blocks blocks = joined(allocate(owner, 1, 64), allocate(owner, 1, 5 * kPage));
  const Handle heap(owner.heap().handle());
  const u32 slab = heap.page_of(blocks[0].pointer);
  const u32 run = heap.page_of(blocks[1].pointer);
  const auto expect_caught = [&](auto* word, u64 bits, const char* complaint) {
    flip(word, bits);
    CHECK_THROWS(owner.verify(), complaint);
    flip(word, bits);
    owner.verify();
  };
  u64* const free_pages = heap.page_set(PageSet::kFreePages);
  expect_caught(heap.bitfield(slab), 1, "bitfield");
  expect_caught(heap.state(slab), 1, "bitfield");
  expect_caught(heap.state(slab), u64{1} << 32, "class");
  expect_caught(heap.entry(slab), 1 << 8, "page entry");
  expect_caught(heap.entry(run), 1 << 20, "impossible length");
  expect_caught(free_pages + (run + 1) / 64, bit_in_word(run + 1), "both free and in use");
  expect_caught(free_pages + heap.leaf_words(), 3, "summary");
  expect_caught(heap.slot(0), Lease::tickets(~0u), "overdrawn");
  expect_caught(&heap->used_pages, 1, "pages in use");
  expect_caught(&heap->activity, 1, "under way");
  expect_caught(&heap->layout.usable_pages, 1, "layout");
}

TEST_CASE(waves_go_on_alone_when_the_refill_they_wait_for_never_comes) {
  using namespace rocalloc::detail;
  const HostHeap owner = fixed_heap(kSmallestHeap);
  const Handle heap(owner.heap().handle());
  const u32 slots = heap.slots();
  for (u32 slot = 0; slot < slots; ++slot) flip(heap.slot(slot), Lease::tickets(~0u));
  const Blocks blocks = allocate(owner, scaled(4, 1000), 100, 2);
  runtime::zero(heap.slot(slots - 1), slots * sizeof(u64));
  expect_live(owner, blocks);
}
