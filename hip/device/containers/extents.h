// How the writers of Rows draw their chunks.
//
// On NVIDIA, a lane that calls a function with atomics in it is left behind by the rest of its
// wave, which then runs the kernel's loop twice over. So a draw is inline, and the call is rare.
#pragma once

#include "extent_size.h"

namespace rocalloc::detail::staging {

// `end` is null if there are no chunks to be had.
struct Extent {
  char* end;
  u32 chunks;
};

// Returns the cursor as it was. Whoever writes to its segment must acquire from replace_segment.
template <Order order>
ROCALLOC_DEVICE Cursor draw(Control* control, u32 cursor, int chunks) {
  return {hw::fetch_add<order, device_scope>(&control->cursors[cursor], Cursor::chunks(-chunks))};
}

// The lanes here may write to rows of different heaps, and one call serves one heap.
ROCALLOC_DEVICE Segment* allocate_segment(void* heap) {
  const BlockRequest request{sizeof(Segment), static_cast<u8>(hw::lowest_bit(kSegmentAlignment))};
  const u64 handle = reinterpret_cast<uptr>(heap);
  ROCALLOC_NO_UNROLL
  for (u64 waiting = gpu::lane_mask();;) {
    const bool has_turn = gpu::broadcast(waiting, handle) == handle;
    const u64 mask = gpu::ballot(waiting, has_turn);
    void* const block = has_turn ? allocate(Handle(heap), mask, request) : nullptr;
    waiting = gpu::ballot(waiting, !has_turn);
    if (has_turn) return static_cast<Segment*>(block);
  }
}

// The work of the lane that first overdrew the cursor. Other writers wait until it is set.
ROCALLOC_DEVICE_COLD void replace_segment(Control* control, u32 cursor) {
  Segment* const segment = allocate_segment(control->shape.heap);
  if (segment == nullptr) {
    hw::store<relaxed, device_scope>(&control->status.is_out_of_memory, 1);
    return;
  }
  // Releases the block's earlier use to those who will write to it.
  const Cursor old{hw::exchange<acq_rel, device_scope>(&control->cursors[cursor],
                                                       Cursor::at_start_of(segment).bits)};
  // If an impatient lane has set the cursor meanwhile, the rest of its segment must read as unused.
  ROCALLOC_NO_UNROLL
  for (int left = old.left(); left > 0; --left) {
    old.segment()->labels[kSegmentChunks - left] = {0, ~u32{0}};
  }

  const u32 list = hw::fetch_add<relaxed, device_scope>(&control->status.segments, 1) % kLists;
  segment->cursor = cursor;
  segment->next = reinterpret_cast<Segment*>(
      hw::exchange<relaxed, device_scope>(&control->lists[list], reinterpret_cast<uptr>(segment)));
  resize_first_extents(control, cursor);
}

// For a draw that found fewer chunks than `wanted`. Returns a draw that found at least one, or
// Cursor::overdrawn() if memory has run out. No step of the loop waits, since the lane that it
// would wait for may be in the same wave.
ROCALLOC_DEVICE_COLD Cursor draw_slowly(Control* control, u32 cursor, int wanted, Cursor drawn) {
  hw::save_callers_registers(draw_slowly);
  // The lane that should set the cursor may be kept from running, as by this one in a lockstep
  // wave. So after a wait of 60 ms or more, one lane of those here does it instead.
  constexpr u32 kPatientPolls = 1 << 14;
  constexpr u32 kQuickPolls = 256;
  u32 polls = 0;
  u64* const word = &control->cursors[cursor];
  ROCALLOC_NO_UNROLL
  for (u64 mask = gpu::lane_mask();;) {
    const bool is_impatient = ++polls % kPatientPolls == 0 && hw::rank_in(mask) == 0;
    if (drawn.left() < wanted && (drawn.left() >= 0 || is_impatient))
      replace_segment(control, cursor);
    const Cursor now{hw::load<relaxed, device_scope>(word)};
    const bool gives_up = drawn.left() <= 0 && now.left() < 0 &&
                          hw::load<relaxed, device_scope>(&control->status.is_out_of_memory) != 0;
    if (gives_up) {
      // Wipes out the overdraft, which would otherwise grow until it wrapped.
      hw::compare_exchange<relaxed, device_scope>(word, now.bits, Cursor::overdrawn().bits);
    }
    const bool is_done = gives_up || drawn.left() > 0;
    mask = gpu::ballot(mask, !is_done);
    if (is_done) return gives_up ? Cursor::overdrawn() : drawn;
    if (now.left() < 0) hw::sleep(polls < kQuickPolls ? 128 : 4096);
    drawn = now.left() < 0 ? now : draw<acquire>(control, cursor, wanted);
  }
}

// Makes an extent of a draw of `chunks`, for a row that has `taken` so far.
ROCALLOC_DEVICE Extent settle(Control* control, u32 cursor, Cursor drawn, int chunks, u32 row,
                              u32 taken) {
  if (drawn.left() < chunks) {
    drawn = draw_slowly(control, cursor, chunks, drawn);
    if (drawn.left() < 0) return {};
    // Cut short at the segment's end. So a segment that has been replaced is full.
    if (drawn.left() < chunks) chunks = drawn.left();
  }
  Segment* const segment = drawn.segment();
  const int first = static_cast<int>(kSegmentChunks) - drawn.left();
  hw::note_write(segment->labels + first, chunks * sizeof(Label));
  ROCALLOC_NO_UNROLL
  for (int i = 0; i < chunks; ++i) segment->labels[first + i] = {row, taken + i};
  return {reinterpret_cast<char*>(segment->chunks + first + chunks), static_cast<u32>(chunks)};
}

// The lanes of `mask` open rows of `control` together, and share one draw of `chunks` each.
ROCALLOC_DEVICE Extent first_extent(Control* control, u64 mask, u32 cursor, u32 row, int chunks) {
  const auto rank = static_cast<int>(hw::rank_in(mask));
  const auto lanes = static_cast<int>(hw::lanes_in(mask));
  Cursor drawn{};
  if (rank == 0) drawn = draw<acquire>(control, cursor, chunks * lanes);
  gpu::sync_lanes(mask);  // passes on what the first lane acquired
  drawn.bits = gpu::broadcast(mask, drawn.bits) + Cursor::chunks(-chunks * rank);
  const Extent extent = settle(control, cursor, drawn, chunks, row, 0);
  gpu::sync_lanes(mask);  // or lanes that had to wait would write their rows apart from the others
  return extent;
}

// `last_end` is that of the row's last extent.
ROCALLOC_DEVICE Extent next_extent(Control* control, u32 cursor, u32 row, u32 taken,
                                   const char* last_end) {
  // Long rows use segments up quickly, so they spread over all the cursors, however few they are.
  constexpr u32 kLongRowChunks = 256;
  constexpr u32 kLongNeighbourRows = 32;
  if (taken >= kLongRowChunks) cursor = row / kLongNeighbourRows % kCursors;
  const int chunks = next_extent_chunks(taken);
  Cursor drawn = draw<relaxed>(control, cursor, chunks);
  if (drawn.left() < 0) {  // The next cursor is quicker than waiting for this one's new segment.
    cursor ^= 1;
    drawn = draw<relaxed>(control, cursor, chunks);
  }
  // An acquire empties the compute unit's cache, so a writer makes one only for a new segment.
  const uptr distance = reinterpret_cast<uptr>(last_end) - reinterpret_cast<uptr>(drawn.segment());
  if (distance >= sizeof(Segment)) hw::fence<acquire, device_scope>();
  return settle(control, cursor, drawn, chunks, row, taken);
}

}  // namespace rocalloc::detail::staging
