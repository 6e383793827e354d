// One search for a lease: plans its size, takes it from a used slab or a new one, and installs it.
// The work of one lane.
#pragma once

#include "growth.h"
#include "lease_size.h"
#include "reuse.h"
#include "slots.h"

namespace rocalloc::detail {

struct LeaseRequest {
  u32 slot_bits : Slot::kBits;
  u32 lanes : 8;          // that wait for tickets
  u32 is_whole_wave : 1;  // asked for this class, however few lanes still wait
  u32 was_forwarded : 1;  // by another slot
  u32 refills_slot : 1;   // else the lease is for these lanes alone
  u32 is_retry : 1;       // a search has failed, and the heap would otherwise grow
  u32 is_thorough : 1;

  ROCALLOC_DEVICE Slot slot() const { return {slot_bits}; }
  ROCALLOC_DEVICE u32 chunk_bytes() const { return class_size(slot().size_class()); }
};

// Begins the search's visit.
ROCALLOC_DEVICE_COLD_ON_AMD LeasePlan begin_lease_search(Handle heap, LeaseRequest request) {
  heap = heap.uniform();
  const RefillHints hints(heap, request.slot());
  const u32 epoch = begin_visit(heap);
  const bool is_tight =
      hints.eviction_epoch != 0 && epoch - hints.eviction_epoch < tuning::kTightEpochs;
  LeasePlan plan =
      plan_lease(heap, hints, request.slot(),
                 request.is_whole_wave ? gpu::wave_size() : request.lanes, request.was_forwarded);
  plan.is_memory_low |= request.is_thorough || !request.refills_slot;
  plan.is_sparing = !request.refills_slot || is_tight;
  if (!request.refills_slot || (plan.is_memory_low && plan.slab_pages == 0)) {
    // A wave of the largest chunks fits in a slab, since kMaxChunkBytes itself is served as a run.
    plan.slab_pages =
        larger(snug_pages(request.chunk_bytes()), pages_for(request.lanes * request.chunk_bytes()));
  }
  plan.takes_any_room = plan.packs_tightly() || request.is_retry;
  plan.may_give_up &= request.refills_slot && !request.is_thorough && !request.is_retry;
  return plan;
}

// Gives back the last pages of a claim, if no chunk would reach them.
ROCALLOC_DEVICE PageRun claim_slab_pages(Handle heap, u32 chunk_bytes, u32 pages) {
  // The bound shows the compiler that this is no long run.
  const u32 least = smaller(pages_for(chunk_bytes), kMaxChunkBytes / kPageBytes);
  PageRun run = claim_pages(heap, advance_cursor(&heap->cursor, pages), least, pages, 1);
  if (chunk_bytes > kPageBytes) {
    const u32 surplus = run.count * kPageBytes % chunk_bytes / kPageBytes;
    run.count -= surplus;
    if (surplus != 0) mark_pages_free(heap, run.end(), surplus);
  }
  return run;
}

// Keeps the request's tickets, and passes on the rest. `built_pages` is 0 unless the slab is new.
ROCALLOC_DEVICE_COLD_ON_AMD void share_lease(Handle heap, LeaseRequest request, LeasePlan plan,
                                             Lease lease, u32 built_pages) {
  heap = heap.uniform();
  const Slot slot = request.slot();
  u32 last_page = Lease{peek(heap.slot(slot.index()))}.page();
  // Releases a new slab, and the last use of its pages, to take_tickets and PageSet::remove.
  hw::fence<release, device_scope>();
  // A slot's last two slabs are not reused, since their blocks may be about to be freed.
  const bool keeps_last = !plan.packs_tightly() && !lease.is_forwarding();
  const u32 tickets = static_cast<u32>(lease.remaining());
  if (request.refills_slot) {
    install_lease(heap, slot, lease.less(smaller<u32>(request.lanes, tickets)));
  }

  // The rest delays the caller's own wave, so it shares one fence.
  const PageSet any_room(heap, PageSet::any_room(slot.size_class()));
  const PageSet uninspected(heap, PageSet::kUninspectedSlabs);
  if (built_pages != 0) any_room.begin_insert(lease.page());
  if (built_pages > 1) uninspected.begin_insert(lease.page());
  u32 older_page = kNoPage;
  if (request.refills_slot) {
    const u32 held_bytes = lease.is_forwarding() ? 0 : tickets * request.chunk_bytes();
    const SlotHistory history = SlotHistory::of(keeps_last ? last_page : kNoPage, held_bytes,
                                                plan.bytes, plan.frugal_leases, short_clock());
    older_page = record_lease(heap, slot, history).older_page();
  }
  // Releases the lease and its history to vacate_slot, and the sets' leaves to PageSet::prune.
  hw::fence<release, device_scope>();
  if (request.refills_slot && !lease.is_forwarding()) mark_leased(heap, slot);
  if (built_pages != 0) any_room.end_insert(lease.page());
  if (built_pages > 1) uninspected.end_insert(lease.page());
  prune_shared_word(heap, {lease.page(), built_pages});

  // A slab may have closed since, and a later one of this slot start on the same page.
  if (older_page == last_page || older_page == lease.page()) older_page = kNoPage;
  if (keeps_last || last_page == lease.page() || !request.refills_slot) last_page = kNoPage;
  ROCALLOC_NO_UNROLL
  for (u32 turn = 0; turn < 2u + plan.is_sparing; ++turn) {
    age_slab(heap, slot, turn == 0 ? older_page : turn == 1 ? last_page : lease.page());
  }
}

struct LeaseFound {
  Lease lease;
  bool tidies;  // it took enough pages to pay for tidy_one_slot
  bool slots_hold_too_much;
};

// Leaves its visit open. On NVIDIA it makes no call, and so can use every register.
ROCALLOC_DEVICE_COLD LeaseFound find_lease(Handle heap, LeaseRequest request) {
  heap = heap.uniform();
  LeasePlan plan = begin_lease_search(heap, request);
  const auto most = [&] {
    if (plan.is_sparing) return u32{request.lanes};
    if (request.is_whole_wave) return kMaxSlabChunks;
    return larger<u32>(plan.bytes / request.chunk_bytes(), request.lanes);
  };

  Lease lease{};
  ROCALLOC_NO_UNROLL
  for (u32 turn = !plan.reuses; turn <= plan.takes_any_room && lease.bits == 0; ++turn) {
    lease = lease_used_slab(heap, request.slot(), turn == 0 ? Room::plenty : Room::any,
                            request.refills_slot && !request.is_whole_wave && plan.packs_tightly(),
                            plan.may_give_up && turn == plan.takes_any_room, most());
  }
  // A lease that a slab's room has cut short goes quickly, which is no reason to double the next.
  if (lease.bits != 0 && plan.packs_tightly())
    plan.bytes = static_cast<u32>(lease.remaining()) * request.chunk_bytes();
  u32 built_pages = 0;
  if (lease.bits == 0 && plan.slab_pages == 0) {
    const u32 calls = plan.bytes / request.chunk_bytes() * tuning::kForwardedLeases;
    lease = Lease::forwarding(
        smaller(larger(calls, tuning::kMinForwardedCalls), tuning::kMaxForwardedCalls));
  } else if (lease.bits == 0 && (plan.has_spare_pages || spare_pages(heap) != 0)) {
    // The plan is older than the visit, so it could not rule pages out.
    const PageRun run = claim_slab_pages(heap, request.chunk_bytes(), plan.slab_pages);
    built_pages = run.count;
    if (run.count != 0) {
      prune_whole_words(heap, run);  // now: once the slab is built, a carver may free some pages
      const bool is_shared = plan.is_sparing || plan.packs_tightly();
      lease = build_slab(heap, request.slot(), run, is_shared ? most() : kMaxSlabChunks);
    }
    if (!plan.packs_tightly()) plan.bytes = plan.slab_pages * kPageBytes;
  }

  if (lease.bits != 0) share_lease(heap, request, plan, lease, built_pages);
  const bool tidies = built_pages >= (plan.slots_hold_too_much ? 1 : tuning::kTidyingPages);
  return {lease, tidies, plan.slots_hold_too_much != 0};
}

// Returns none if the search failed.
ROCALLOC_DEVICE Lease search_for_lease(Handle heap, LeaseRequest request) {
  const LeaseFound found = find_lease(heap, request);
  end_visit(heap, found.lease.bits != 0 && !found.lease.is_forwarding());
  if (found.tidies) tidy_one_slot(heap, found.slots_hold_too_much);
  return found.lease;
}

}  // namespace rocalloc::detail
