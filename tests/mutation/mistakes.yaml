# Mistakes that GPU allocators are known for, as they would look in this one. `replace` must occur
# exactly once in `file`. Weakened memory orders and removed syncs are not listed: mutants.py finds
# every one.

- name: mask-asked-for-again-in-a-loop
  file: heap/allocate.h
  replace: gpu::ballot(mask, waits)
  with: gpu::ballot(gpu::lane_mask(), waits)

- name: slot-left-busy-after-a-refusal
  file: heap/refill.h
  replace: hw::store<relaxed, device_scope>(heap.slot(slot().index()), Lease::refusal().bits);
  with: "{}"

- name: failed-realloc-frees
  file: rocalloc.h
  replace: "moved != nullptr || bytes == 0 ? block : nullptr"
  with: "moved != nullptr || !fits ? block : nullptr"

- name: every-lane-unlocks-the-port
  file: rpc/link.h
  replace: if (leads()) hw::store<release, device_scope>(&lock_->state, state);
  with: hw::store<release, device_scope>(&lock_->state, state);

- name: lane-outside-the-mask-takes-the-lock
  file: rpc/link.h
  replace: if (leads()) status_ = lock_any(
  with: if (gpu::lane_id() == hw::first_lane(gpu::lane_mask())) status_ = lock_any(

- name: readfirstlane-on-part-of-the-running-lanes
  file: gpu/amd.h
  replace: if (vote(true) != mask) return permute(first_lane(mask), x);
  with: ""

- name: state-word-reset-by-a-plain-store
  file: heap/slab.h
  replace: hw::compare_exchange<relaxed, device_scope>(heap.state(page), state.bits, 0);
  with: (hw::store<relaxed, device_scope>(heap.state(page), 0), state.bits);

- name: null-while-a-visit-holds-memory
  file: heap/quest.h
  replace: if (activity.visits() != 0) return Step::wait;
  with: ""

- name: free-leaves-the-heap-marked-exhausted
  file: heap/slab.h
  replace: end_visit(heap, true);
  with: end_visit(heap, false);

- name: slab-unlisted-with-no-second-look
  file: heap/reuse.h
  replace: if (state.available() != 0) { listed.insert(page);
  with: if (false) { listed.insert(page);

- name: summary-pruned-with-no-second-look
  file: heap/page_set.h
  replace: if (peek(leaf(page)) == 0) return false;
  with: return false;

- name: partial-claim-not-rolled-back
  file: heap/pages.h
  replace: if (taken != 0) mark_pages_free(heap, first, taken);
  with: ""
