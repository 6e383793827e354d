// Rows and HostRows.
#include <algorithm>
#include <optional>

#include "containers_driver.h"
#include "streams.h"

namespace {

using namespace driver;
using rocalloc::HostRows;
using rocalloc::Rows;
using Word = Item<4, 4>;

// The threads share the rows first, first + step and so on below `end`.
struct Stripe {
  u32 first, step, end;
};

template <class T>
__global__ void write(Rows<T> rows, const u32* lengths, Stripe stripe, u32* refusals) {
  for (u32 row = stripe.first + thread_number() * stripe.step; row < stripe.end;
       row += gridDim.x * blockDim.x * stripe.step) {
    if (lengths[row] == 0 && row % 2 == 0) continue;  // as empty as one that is opened
    auto out = rows.writer(row);
    bool is_whole = true;
    for (u32 i = 0; i < lengths[row]; ++i) is_whole &= out.push(T::at(row, i));
    if (!is_whole) atomicAdd(refusals, 1U);
  }
}

template <class T>
struct Job {
  std::vector<u32> lengths;
  u32 count = static_cast<u32>(lengths.size());
  check::Buffer<u32> device_lengths{lengths};
  check::Buffer<u32> refusals{1};
  Packed<T> result{lengths};

  void write_to(HostRows<T>& staged, u32 first = 0, u32 step = 1) {
    launch(write<T>, count / 2 + 1, staged.rows(), device_lengths.data(),
           Stripe{first, step, count}, refusals.data());
  }
  void expect_packed(HostRows<T>& staged, rocalloc::Stream stream = {}) {
    CHECK_EQ(staged.write_offsets(result.offsets.data(), stream), result.total());
    staged.write_values(result.values.data(), stream);
    result.expect_written();
    CHECK_EQ(refusals.to_host()[0], 0);
  }
};

// Shows that `staged` is empty, and works.
void expect_usable(HostRows<Word>& staged, u32 count) {
  Job<Word> job{uneven_lengths(count, 40)};
  CHECK_EQ(staged.write_offsets(job.result.offsets.data()), 0);
  job.write_to(staged);
  job.expect_packed(staged);
}

template <class T>
void expect_round_trip(u64 rows, u32 longest) {
  on_each_heap([&](HostHeap& owner) {
    Job<T> job{uneven_lengths(rows, longest)};
    HostRows<T> staged(owner, rows);
    job.write_to(staged);
    job.expect_packed(staged);
    expect_empty(owner);
  });
}

__global__ void open_row(Rows<Word> rows, long long row, u32* accepted) {
  auto out = rows.writer(row);
  if (out.push(Word::at(row, 0))) atomicAdd(accepted, 1U);
}

__global__ void write_either(Rows<Word> first, Rows<Word> second, u32 length) {
  const u32 row = thread_number() / 2;
  auto out = (thread_number() % 2 == 0 ? first : second).writer(row);
  for (u32 i = 0; i < length; ++i) out.push(Word::at(row, i));
}

__global__ void leave_row_open(Rows<Word> rows, void* place) {
  ::new (rocalloc::detail::Placement{place}) Rows<Word>::Writer(rows.writer(3));
}

// Frees blocks that it has written to, while other threads take segments.
__global__ void write_beside_churn(Heap heap, Rows<Word> rows, u32 length) {
  constexpr std::size_t kBytes = sizeof(rocalloc::detail::staging::Segment);
  auto out = rows.writer(thread_number());
  for (u32 i = 0; i < length; ++i) {
    out.push(Word::at(thread_number(), i));
    if (thread_number() % 40 != 0 || i % 8 != 0) continue;
    void* const block = heap.malloc(kBytes);
    rocalloc::detail::hw::note_write(block, kBytes);
    heap.free(block);
  }
}

// Rows of one length, for results too large to check on the host.
template <class T>
__device__ T even_item(u64 row, u64 index) {
  return static_cast<T>((row * 131 + index) * 0x9e3779b97f4a7c15 >> 29);
}

template <class T>
__global__ void write_even(Rows<T> rows, u64 length) {
  auto out = rows.writer(thread_number());
  for (u64 i = 0; i < length; ++i) out.push(even_item<T>(thread_number(), i));
}

template <class T>
__global__ void count_right_items(const T* values, u64 length, u64 total, u64* right) {
  u64 count = 0;
  for (u64 i = thread_number(); i < total; i += u64{gridDim.x} * blockDim.x) {
    count += values[i] == even_item<T>(i / length, i % length);
  }
  atomicAdd(right, count);
}

template <class T>
void expect_even_rows(u64 count, u64 length) {
  HostHeap owner;
  HostRows<T> staged(owner, count);
  launch(write_even<T>, count, staged.rows(), length);
  const check::Buffer<long long> offsets(count + 1);
  const check::Buffer<T> values(staged.write_offsets(offsets.data()));
  staged.write_values(values.data());
  CHECK_EQ(offsets.to_host().back(), count * length);
  const check::Buffer<u64> right(1);
  launch(count_right_items<T>, scaled(64, 1 << 20), values.data(), length, values.size(),
         right.data());
  CHECK_EQ(right.to_host()[0], count * length);
}

}  // namespace

TEST_CASE(rows_come_out_in_order_whatever_the_size_of_an_item) {
  const u64 rows = scaled(300, 40000);
  expect_round_trip<Item<1>>(rows, 3000);
  expect_round_trip<Item<3>>(rows, 600);
  expect_round_trip<Word>(rows, 1500);
  expect_round_trip<Item<6, 2>>(rows, 300);
  expect_round_trip<Item<24, 8>>(rows, 100);
  expect_round_trip<Item<131>>(rows, 20);
}

TEST_CASE(a_row_of_any_length_is_whole) {
  on_each_heap([](HostHeap& owner) {
    std::vector<u32> lengths(400);
    for (u32 row = 0; row < lengths.size(); ++row) lengths[row] = row;
    Job<Item<1>> job{lengths};
    HostRows<Item<1>> staged(owner, lengths.size());
    job.write_to(staged);
    job.expect_packed(staged);
  });
}

TEST_CASE(no_rows_and_no_items_give_empty_arrays) {
  HostHeap owner = heap_of(4 * kMiB);
  for (const u32 count : {0, 1, 3000}) {
    const check::Buffer<long long> offsets(std::vector<long long>(count + 1, -1));
    HostRows<Word> staged(owner, count);
    CHECK_EQ(staged.write_offsets(offsets.data()), 0);
    staged.write_values(nullptr);
    CHECK(offsets.to_host() == std::vector<long long>(count + 1));
  }
}

TEST_CASE(several_kernels_write_different_rows_round_after_round) {
  on_each_heap([](HostHeap& owner) {
    HostRows<Word> staged(owner, 200);
    for (const u32 longest : {300, 20}) {
      Job<Word> job{uneven_lengths(200, longest)};
      job.write_to(staged, 1, 2);
      CHECK(staged.write_offsets(job.result.offsets.data()) < job.result.total());
      job.write_to(staged, 0, 2);
      job.expect_packed(staged, nullptr);
    }
  });
}

TEST_CASE(values_go_by_the_last_write_offsets_whatever_came_after) {
  on_each_heap([](HostHeap& owner) {
    Job<Word> job{std::vector<u32>(100, 90)};
    std::vector<u32> early(100);
    for (u32 row = 0; row < 100; row += 2) early[row] = 90;
    const Packed<Word> result(early);
    HostRows<Word> staged(owner, 100);
    job.write_to(staged, 0, 2);
    staged.write_offsets(result.offsets.data());
    job.write_to(staged, 1, 2);
    check::ok(hipMemset(result.offsets.data(), 0x7f, 101 * sizeof(long long)));
    staged.write_values(result.values.data());
    CHECK(result.values.to_host() == result.expected_values);
  });
}

TEST_CASE(values_need_no_more_alignment_than_their_items) {
  HostHeap owner = heap_of(16 * kMiB);
  Job<Item<4>> job{uneven_lengths(50, 200)};
  HostRows<Item<4>> staged(owner, 50);
  job.write_to(staged);
  const u64 bytes = 4 * staged.write_offsets(job.result.offsets.data());
  const check::Buffer<char> values(bytes + 1);
  staged.write_values(reinterpret_cast<Item<4>*>(values.data() + 1));
  CHECK(std::memcmp(values.to_host().data() + 1, job.result.expected_values.data(), bytes) == 0);
}

TEST_CASE(segments_that_others_have_just_freed_are_safe_to_write) {
  on_each_heap([](HostHeap& owner) {
    const u64 count = scaled(3, 2000) * kBlockThreads;
    Job<Word> job{std::vector<u32>(count, 150)};
    HostRows<Word> staged(owner, count);
    launch(write_beside_churn, count, owner.heap(), staged.rows(), 150U);
    job.expect_packed(staged);
  });
}

TEST_CASE(running_out_of_memory_is_an_error_and_never_a_short_result) {
  const auto trial = [](HostHeap& owner) {
    using Large = Item<64, 8>;
    const u32 count = scaled(160, 100000);
    Job<Large> job{std::vector<u32>(count, scaled(450, 10))};
    HostRows<Large> staged(owner, count);
    job.write_to(staged);
    CHECK(runs_out_of_memory([&] { staged.write_offsets(job.result.offsets.data()); }));
    CHECK(job.refusals.to_host()[0] > 0);
    expect_empty(owner);
    CHECK_THROWS(staged.write_values(job.result.values.data()), "needs a write_offsets");

    std::vector<u32> few = uneven_lengths(100, 20);
    few.resize(count);
    Job<Large> smaller{few};
    smaller.count = 100;
    smaller.write_to(staged);
    smaller.expect_packed(staged);
  };
  // Refills are slow here, so in some schedules a waiting lane holds up one of its own wave.
  for (const u64 seed : {0, 2, 3}) on_each_heap(trial, 4 * kMiB, seed);
}

TEST_CASE(a_misused_row_is_named_and_the_rows_stay_usable) {
  on_each_heap([](HostHeap& owner) {
    HostRows<Word> staged(owner, 10);
    const check::Buffer<long long> offsets(11);
    const auto accepted_pushes = [&](Rows<Word> rows, u32 threads, long long row) {
      const check::Buffer<u32> accepted(1);
      launch(open_row, threads, rows, row, accepted.data());
      return accepted.to_host()[0];
    };
    const auto expect_error = [&](const char* text) {
      CHECK_THROWS(staged.write_offsets(offsets.data()), text);
      expect_empty(owner);
      expect_usable(staged, 10);
    };

    for (const long long row : {10LL, -1LL, (1LL << 32) + 2}) {
      CHECK_EQ(accepted_pushes(staged.rows(), 3, row), 0);
      expect_error(("opened row " + std::to_string(row) + ", but there are 10").c_str());
    }
    CHECK_EQ(accepted_pushes(staged.rows(), 160, 7), 1);
    expect_error("row 7 was opened twice");
    CHECK_EQ(accepted_pushes(staged.rows(), 1, 4), 1);
    CHECK_EQ(accepted_pushes(staged.rows(), 1, 4), 0);
    expect_error("row 4 was opened twice");

    const check::Buffer<char> place(sizeof(Rows<Word>::Writer));
    launch(leave_row_open, 1, staged.rows(), static_cast<void*>(place.data()));
    expect_error("row 3 was opened and never closed");
    launch(write_even<char>, 2, Rows<char>(staged.rows().handle()), u64{5});
    expect_error("items of 1 bytes to rows whose items have 4");
  });
}

TEST_CASE(bad_arguments_are_refused) {
  HostHeap owner = heap_of(16 * kMiB);
  CHECK_THROWS(HostRows<Word>(owner, std::size_t{1} << 32), "more than the most, 4294967295");
  HostRows<Word> staged(owner, 10);
  Job<Word> job{uneven_lengths(10, 100)};
  job.write_to(staged);
  CHECK_THROWS(staged.write_values(job.result.values.data()), "needs a write_offsets");
  job.write_to(staged);
  CHECK_THROWS(staged.write_offsets(nullptr), "offsets is null");
  job.write_to(staged);
  staged.write_offsets(job.result.offsets.data());
  CHECK_THROWS(staged.write_values(nullptr), "values is null");
  expect_usable(staged, 10);

  // A launch that was refused has written no rows, which must not pass for empty ones.
  for (const rocalloc::Stream stream : {rocalloc::Stream(), rocalloc::Stream(nullptr)}) {
    job.write_to(staged);
    hipLaunchKernelGGL(write_either, dim3(1), dim3(5000), 0, 0, staged.rows(), staged.rows(), 1U);
    CHECK_THROWS(staged.write_offsets(job.result.offsets.data(), stream), "");
    expect_usable(staged, 10);
  }
}

TEST_CASE(staging_is_live_survives_trim_and_goes_back) {
  on_each_heap([](HostHeap& owner) {
    Job<Word> job{uneven_lengths(300, 400)};
    HostRows<Word> staged(owner, 300);
    job.write_to(staged);
    CHECK(owner.stats().live_bytes >= job.result.total() * sizeof(Word));
    owner.trim();
    HostRows<Word> moved = std::move(staged);
    // NOLINTNEXTLINE(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
    CHECK_THROWS(staged.rows(), "moved from");
    job.expect_packed(moved);

    job.write_to(moved);
    moved = HostRows<Word>(owner, 300);
    expect_empty(owner);
    job.write_to(moved);
  });
}

TEST_CASE(staging_stays_within_half_as_much_again_as_the_result) {
  using namespace rocalloc::detail::staging;
  HostHeap owner = heap_of(scaled(256, 4096) * kMiB);
  const u64 count = scaled(32000, 4000000);
  // Beyond the allowance: a segment for each cursor, and the first extents of open rows.
  const u64 slack = scaled(8 * sizeof(Segment) + kMiB, 256 * kMiB);
  const auto expect_within_allowance = [&](const std::vector<u32>& lengths) {
    const check::Buffer<u32> device_lengths(lengths);
    const check::Buffer<u32> refusals(1);
    HostRows<Item<16>> staged(owner, count);
    launch(write<Item<16>>, count, staged.rows(), device_lengths.data(),
           Stripe{0, 1, static_cast<u32>(count)}, refusals.data());
    const u64 result = 16 * Packed<Item<16>>::total_of(lengths);
    const u64 tables = 16 * count;
    CHECK(owner.stats().live_bytes + tables <= result * 3 / 2 + 128 * count + slack);
  };
  // Rows that have just needed a new extent waste most.
  for (const u32 length : {4, 8}) expect_within_allowance(std::vector<u32>(count, length));
  // Long rows make for large first extents, and short ones follow.
  std::vector<u32> lengths(count, 1);
  std::fill_n(lengths.begin(), count / 6, 30);
  expect_within_allowance(lengths);
}

TEST_CASE(the_lanes_of_a_wave_write_to_different_rows_objects) {
  on_each_heap([](HostHeap& owner) {
    Job<Word> job{std::vector<u32>(kBlockThreads, 50)};
    HostRows<Word> first(owner, job.count);
    HostRows<Word> second(owner, job.count);
    launch(write_either, 2 * job.count, first.rows(), second.rows(), 50U);
    job.expect_packed(first);
    job.expect_packed(second);
  });
}

TEST_CASE(the_lanes_of_a_wave_write_to_rows_of_different_heaps) {
  on_each_heap([](HostHeap& owner) {
    on_each_heap([&](HostHeap& other) {
      Job<Word> job{std::vector<u32>(kBlockThreads, 50)};
      HostRows<Word> first(owner, job.count);
      HostRows<Word> second(other, job.count);
      launch(write_either, 2 * job.count, first.rows(), second.rows(), 50U);
      job.expect_packed(first);
      job.expect_packed(second);
    });
  });
}

TEST_CASE(a_reset_empties_all_the_rows_of_its_heap) {
  on_each_heap([](HostHeap& owner) {
    Job<Word> job{uneven_lengths(100, 200)};
    HostRows<Word> first(owner, 100);
    HostRows<Word> second(owner, 100);
    job.write_to(first);
    job.write_to(second);
    second.write_offsets(job.result.offsets.data());
    owner.reset();
    CHECK_THROWS(second.write_values(job.result.values.data()), "needs a write_offsets");
    expect_usable(first, 100);
    expect_usable(second, 100);

    job.write_to(first);
    owner.reset(nullptr);  // in a stream's order
    expect_usable(first, 100);
  });
}

TEST_CASE(rows_follow_a_moved_heap_and_throw_once_it_is_closed) {
  HostHeap owner = heap_of(16 * kMiB, true);
  Job<Word> job{uneven_lengths(100, 200)};
  HostRows<Word> staged(owner, 100);
  std::optional<HostHeap> moved(std::move(owner));
  expect_usable(staged, 100);
  job.write_to(staged);
  moved.reset();
  CHECK_THROWS(staged.rows(), "closed");
  CHECK_THROWS(staged.write_offsets(job.result.offsets.data()), "closed");
  CHECK_THROWS(staged.write_values(job.result.values.data()), "closed");
}

TEST_CASE(one_row_of_a_billion_bytes) { expect_even_rows<u64>(1, scaled(1e6, 1e9) / sizeof(u64)); }

TEST_CASE(more_items_than_32_bits_count) {
  if (!check::on_gpu()) SKIP("too slow to emulate");
  constexpr u64 kRows = u64{kBlockThreads} << 12;
  constexpr u64 kLength = 13333;
  static_assert(kRows * kLength > u64{1} << 32);
  expect_even_rows<char>(kRows, kLength);
}

TEST_CASE(a_call_with_a_stream_waits_for_no_other) {
  if (!check::on_gpu()) SKIP("emulated kernels never overlap");
  HostHeap owner = heap_of(64 * kMiB);
  Job<Word> job{uneven_lengths(1000, 200)};
  HostRows<Word> staged(owner, 1000);
  job.write_to(staged);
  job.expect_packed(staged);  // loads the kernels, which may wait for the device
  job.write_to(staged);
  check::sync();

  expect_no_wait_for_other_streams([&](hipStream_t own) {
    CHECK_EQ(staged.write_offsets(job.result.offsets.data(), own), job.result.total());
    staged.write_values(job.result.values.data(), own);
    check::ok(hipStreamSynchronize(own));
  });
  job.result.expect_written();
}
