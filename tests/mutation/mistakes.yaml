# Mistakes that GPU allocators are known for, as they would look in this one. `replace` must occur
# exactly once in `file`. In `with`, ORIGINAL is that text, and MISTAKE is true for this mutant alone.
# Weakened orders and removed syncs, such as the one after a slab is built, are not listed:
# mutants.py finds every one.

- name: mask-asked-for-again-in-a-loop
  file: device/heap/allocate.h
  replace: gpu::ballot(mask, own.is(Stage::waiting))
  with: "gpu::ballot(MISTAKE ? gpu::lane_mask() : mask, own.is(Stage::waiting))"

- name: slot-left-busy-after-a-refusal
  file: device/heap/refill.h
  replace: hw::store<relaxed, device_scope>(word, Lease::refusal(Lease{peek(word)}.page()).bits)
  with: "MISTAKE ? void() : ORIGINAL"

- name: failed-realloc-frees
  file: device/calls/fast_paths.h
  replace: moved != nullptr || bytes == 0 ?
  with: (MISTAKE && !fits) || ORIGINAL

- name: failed-realloc-of-a-lone-lane-frees
  file: device/calls/fast_paths.h
  replace: if (moved == nullptr) return nullptr;
  with: "if (MISTAKE && moved == nullptr) add_room(heap, slab_of(heap, block, entry),
    mark_lone_chunk(heap, block, entry)); ORIGINAL"

- name: lone-realloc-with-no-fence
  file: device/calls/fast_paths.h
  replace: release_contents();
  with: "if (!MISTAKE) ORIGINAL"

- name: lone-free-with-no-fence
  file: device/calls/slow_paths.h
  replace: release_contents();
  with: "if (!MISTAKE) ORIGINAL"

- name: wave-free-with-no-fence
  file: device/heap/release.h
  replace: release_contents();
  with: "if (!MISTAKE) ORIGINAL"

- name: every-lane-unlocks-the-port
  file: device/rpc/port_handle.h
  replace: leads()) hw::store<release, device_scope>(&lock_->state
  with: MISTAKE || ORIGINAL

- name: lane-outside-the-mask-takes-the-lock
  file: device/rpc/port_handle.h
  replace: if (leads()) status_ = lock_any(
  with: "if (MISTAKE ? gpu::lane_id() == hw::first_lane(gpu::lane_mask()) : leads())
    status_ = lock_any("

- name: readfirstlane-on-part-of-the-running-lanes
  file: device/gpu/amd.h
  replace: vote(true) != mask
  with: "!MISTAKE && ORIGINAL"

- name: state-word-reset-by-a-plain-store
  file: device/heap/slab.h
  replace: hw::compare_exchange<relaxed, device_scope>(heap.state(page), state.bits, 0)
  with: "MISTAKE ? (hw::store<relaxed, device_scope>(heap.state(page), 0), state.bits) : ORIGINAL"

- name: null-while-a-visit-holds-memory
  file: device/heap/search_policy.h
  replace: activity.visits() != 0
  with: "!MISTAKE && ORIGINAL"

- name: free-leaves-the-heap-marked-exhausted
  file: device/heap/slab.h
  replace: end_visit(heap, true)
  with: end_visit(heap, !MISTAKE)

- name: thorough-search-gives-up
  file: device/heap/lease_search.h
  replace: "!request.is_thorough && !request.is_retry"
  with: "(MISTAKE || (ORIGINAL))"

- name: slab-unlisted-with-no-second-look
  file: device/heap/reuse.h
  replace: state.available() != 0) { list_slab(
  with: "!MISTAKE && ORIGINAL"

- name: summary-pruned-with-no-second-look
  file: device/heap/page_set.h
  replace: peek(leaf(page)) == 0
  with: MISTAKE || ORIGINAL

- name: partial-claim-not-rolled-back
  file: device/heap/pages.h
  replace: taken != 0) mark_pages_free(
  with: "!MISTAKE && ORIGINAL"

- name: carver-keeps-part-of-a-failed-claim
  file: device/heap/carve.h
  replace: hw::post_or<device_scope>(word, won)
  with: "MISTAKE ? void() : ORIGINAL"

- name: carver-keeps-the-earlier-words-of-a-failed-claim
  file: device/heap/carve.h
  replace: mark_chunks_freed(bitfield, first, chunk)
  with: "MISTAKE ? void() : ORIGINAL"

- name: carver-trusts-a-stale-bitfield
  file: device/heap/carve.h
  replace: hw::fetch_or<relaxed, device_scope>(bitfield + chunk / kWordBits, 0)
  with: "MISTAKE ? peek(bitfield + chunk / kWordBits) : ORIGINAL"

- name: carver-ignores-a-chunk-struck-from-below
  file: device/heap/carve.h
  replace: is_struck(heap, slab, index, first, chunk_bytes)
  with: "!MISTAKE && ORIGINAL"

- name: carver-ignores-a-chunk-struck-from-above
  file: device/heap/carve.h
  replace: is_struck(heap, slab, index, end - 1, chunk_bytes)
  with: "!MISTAKE && ORIGINAL"

- name: carver-takes-chunks-that-others-hold-tickets-for
  file: device/heap/carve.h
  replace: end - first > tickets
  with: "(!MISTAKE && ORIGINAL)"

- name: hole-keeps-the-entry-of-its-slab
  file: device/heap/carve.h
  replace: hw::store<relaxed, device_scope>(heap.entry(slab + index), 0)
  with: "MISTAKE ? void() : ORIGINAL"

- name: slab-not-inspected-again-after-a-free
  file: device/heap/slab.h
  replace: has_new_room ?
  with: "!MISTAKE && ORIGINAL"

- name: free-during-a-carving-is-forgotten
  file: device/heap/carve.h
  replace: list_slab(heap, PageSet::kUninspectedSlabs, slab)
  with: "MISTAKE ? void() : ORIGINAL"

- name: first-page-of-a-slab-with-holes-freed-first
  file: device/heap/slab.h
  replace: for (u32 index = pages; index-- != 0;) {
  with: "if (MISTAKE) mark_pages_free(heap, first, ++freed);
    ORIGINAL if (MISTAKE && index == 0) { freed += hw::popcount(owned);
    if (owned != 0) PageSet(heap, PageSet::kFreePages).insert_bits(first, owned); break; }"

- name: closed-slab-frees-its-holes
  file: device/heap/slab.h
  replace: state.has(SlabState::kHasHoles)
  with: "!MISTAKE && ORIGINAL"

- name: failed-window-not-released
  file: device/heap/windows.h
  replace: kept || held == 0
  with: "MISTAKE || ORIGINAL"

- name: verdicts-not-erased
  file: device/heap/visit.h
  replace: changed && (before
  with: "!MISTAKE && ORIGINAL"

- name: forwarding-lease-taken-for-tickets
  file: device/heap/refill.h
  replace: "seen : Lease{}"
  with: "seen : MISTAKE && seen.is_forwarding() ? Lease::fresh(seen.page(), count) : Lease{}"

- name: forwarding-lease-evicted-as-tickets
  file: device/heap/slots.h
  replace: lease.is_forwarding() ?
  with: "!MISTAKE && ORIGINAL"

- name: shrunken-run-keeps-its-length
  file: device/heap/resize.h
  replace: pages != run.count
  with: "(MISTAKE ? pages > run.count : ORIGINAL)"

- name: partial-extension-not-rolled-back
  file: device/heap/resize.h
  replace: taken != 0
  with: "!MISTAKE && ORIGINAL"

- name: trim-without-carving
  file: allocator.hip
  replace: carve_slabs(heap, PageSet::kUninspectedSlabs, kNoBound, kNoBound);
  with: "if (!MISTAKE) ORIGINAL"
