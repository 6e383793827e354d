// Takes the empty pages out of slabs that still have live blocks. The work of one lane, inside a
// visit.
//
// A free does not know when it empties a page, so this is done when pages are wanted. The carver
// allocates every chunk that touches an empty page, as any holder of tickets may, and strikes those
// chunks from the slab's capacity. To all other calls they look live for ever, and the page is a
// hole in the slab.
#pragma once

#include "slots.h"

namespace rocalloc::detail {

// Whether a chunk touches a hole, other than on page `index`.
ROCALLOC_DEVICE bool is_struck(Handle heap, u32 slab, u32 index, u32 chunk, u32 chunk_bytes) {
  ROCALLOC_NO_UNROLL
  for (u32 page = chunk * chunk_bytes / kPageBytes; page * kPageBytes < (chunk + 1) * chunk_bytes;
       ++page) {
    if (page != index && !owns_page(heap, slab, page)) return true;
  }
  return false;
}

ROCALLOC_DEVICE bool are_chunks_freed(u64* bitfield, u32 chunk, u32 end) {
  ROCALLOC_NO_UNROLL
  for (; chunk < end; chunk = next_word_start(chunk)) {
    // No release lies between a free's bit and its count, so a load could miss a counted bit, and
    // the page would be passed over for good. A read-modify-write sees the latest value.
    const u64 freed = hw::fetch_or<relaxed, device_scope>(bitfield + chunk / kWordBits, 0);
    if ((bits_in_word(chunk, end - chunk) & ~freed) != 0) return false;
  }
  return true;
}

// Claims all of these chunks, or none. The caller holds a ticket for each.
ROCALLOC_DEVICE bool claim_chunks(u64* bitfield, u32 first, u32 end) {
  ROCALLOC_NO_UNROLL
  for (u32 chunk = first; chunk < end; chunk = next_word_start(chunk)) {
    u64* const word = bitfield + chunk / kWordBits;
    const u64 wanted = bits_in_word(chunk, end - chunk);
    const u64 won = wanted & hw::fetch_and<relaxed, device_scope>(word, ~wanted);
    if (won == wanted) continue;
    hw::post_or<device_scope>(word, won);
    mark_chunks_freed(bitfield, first, chunk);
    return false;
  }
  return true;
}

// Marks the slab as inspected. If it may have an empty page, also takes the tickets for all its
// available chunks, which keeps it open, and returns the state that it had. Else returns none.
ROCALLOC_DEVICE SlabState begin_carving(Handle heap, u32 slab) {
  SlabState state{peek(heap.state(slab))};
  ROCALLOC_NO_UNROLL
  while (state.is_open() && !state.has(SlabState::kInspected)) {
    if (state.has(SlabState::kBeingCarved)) {
      // A chunk was freed since that carver began, and it may miss the page.
      list_slab(heap, PageSet::kUninspectedSlabs, slab);
      note_put_back(heap);
      break;
    }
    // The chunks at a page's two ends may lie mostly outside it, and next to a hole more may be
    // gone.
    const bool may_fill_page =
        (state.available() + 2) * class_size(state.size_class()) > kPageBytes ||
        state.has(SlabState::kHasHoles);
    const bool has_room =
        state.available() != 0 && may_fill_page && state.pages() > state.kept_pages();
    const SlabState after{state.bits + SlabState::kInspected +
                          (has_room ? SlabState::kBeingCarved - state.available() : 0)};
    // Acquires from build_slab and from the last carver: the tables are ready to be read.
    const u64 seen =
        hw::compare_exchange<acquire, device_scope>(heap.state(slab), state.bits, after.bits);
    if (seen == state.bits) {
      track_roominess(heap, slab, state, after);
      return has_room ? state : SlabState{};
    }
    state.bits = seen;
  }
  return {};
}

// Gives the slab back `tickets`, and takes `struck` chunks from its capacity.
ROCALLOC_DEVICE void end_carving(Handle heap, u32 slab, u32 tickets, u32 struck, bool first_holes) {
  const u64 change = tickets - struck * SlabState::kOneCapacity - SlabState::kBeingCarved +
                     (first_holes ? SlabState::kHasHoles : 0);
  // Releases the holes' entries to close_slab and begin_carving, and any bits that were put back.
  const SlabState before{hw::fetch_add<release, device_scope>(heap.state(slab), change)};
  settle_slab(heap, slab, before, {before.bits + change}, false);
}

// Returns the number of pages that it freed.
ROCALLOC_DEVICE_COLD u32 carve_slab(Handle heap, u32 slab) {
  heap = heap.uniform();
  const SlabState state = begin_carving(heap, slab);
  if (!state.is_open()) return 0;
  const u32 chunk_bytes = class_size(state.size_class());
  u32 tickets = state.available();
  u32 freed = 0;
  ROCALLOC_NO_UNROLL
  for (u32 index = state.kept_pages(); index < state.pages(); ++index) {
    u32 first = index * kPageBytes / chunk_bytes;
    u32 end = smaller((index + 1) * kPageBytes + chunk_bytes - 1, state.pages() * kPageBytes) /
              chunk_bytes;
    // Only the chunks at a page's two ends can have been struck already.
    if (!are_chunks_freed(heap.bitfield(slab), first + 1, larger(end, 1u) - 1)) continue;
    if (!owns_page(heap, slab, index)) continue;
    if (first < end && is_struck(heap, slab, index, first, chunk_bytes)) ++first;
    if (first < end && is_struck(heap, slab, index, end - 1, chunk_bytes)) --end;
    if (end - first > tickets || !claim_chunks(heap.bitfield(slab), first, end)) continue;
    tickets -= end - first;
    hw::store<relaxed, device_scope>(heap.entry(slab + index), 0);
    // Acquires from the fences of these chunks' frees, and releases to take_pages.
    hw::fence<acq_rel, device_scope>();
    mark_pages_free(heap, slab + index, 1);
    ++freed;
  }
  hw::post_sub<device_scope>(&heap->used_pages, freed);
  end_carving(heap, slab, tickets, state.available() - tickets,
              freed != 0 && !state.has(SlabState::kHasHoles));
  note_put_back(heap);
  return freed;
}

// Inspects up to `most_slabs` of a set, in one lap from a random place, until it has freed `wanted`
// pages. Lanes that call this at once share the work.
ROCALLOC_DEVICE_COLD Yield carve_slabs(Handle heap, u32 set, u32 most_slabs, u32 wanted) {
  heap = heap.uniform();
  u32 end = peek(&heap->slab_end);
  u32 start = random_below(end);
  u32 freed = 0;
  ROCALLOC_NO_UNROLL
  for (u32 page = start; most_slabs != 0 && freed < wanted;) {
    page = next_member(heap, set, page, end);
    if (page == kNoPage) {
      if (start == 0) break;
      end = start;
      start = 0;
      continue;
    }
    if (PageSet(heap, set).remove(page)) {
      freed += carve_slab(heap, page);
      --most_slabs;
    }
    ++page;
  }
  return {freed != 0, most_slabs != 0 && freed < wanted};
}

}  // namespace rocalloc::detail
