// Single steps of the heap's protocol, from states that random programs seldom reach.
#include "emulator_driver.h"

#ifdef ROCALLOC_CPU
#include <algorithm>
#include <set>
#include <vector>

#include "heap_scene.h"
#include "other_user.h"

namespace {

// How many pages trim() takes out of slabs.
u32 pages_carved(Scene& scene) {
  const u32 before = scene.handle->used_pages;
  scene.owner.trim();
  return before - scene.handle->used_pages;
}

// Of the page, as it is now: a load could be stale.
bool is_free_now(const Scene& scene, u32 page) {
  u64* const leaf = PageSet(scene.handle, PageSet::kFreePages).leaf(page);
  return (hw::fetch_or<relaxed, device_scope>(leaf, 0) & bit_in_word(page)) != 0;
}

}  // namespace

TEST_CASE(a_page_entry_gives_the_size_of_every_class) {
  for (u32 size_class = 0; size_class < kClasses; ++size_class) {
    const PageEntry entry = PageEntry::slab(class_size(size_class)).on_page(kMaxSlabPages - 1);
    CHECK_EQ(entry.block_bytes(), class_size(size_class));
  }
}

TEST_CASE(the_search_for_a_short_row_finds_the_first_that_fits) {
  in_one_scene([](Scene& scene) {
    constexpr u32 kPages = 1000;
    scene.owner = driver::fixed_heap(2 * kPages * kPage);
    scene.handle = Handle{scene.owner.heap().handle()};
    const PageSet set(scene.handle, PageSet::roomy(0));
    driver::Random random(3, 0);
    std::vector<bool> is_member(kPages);
    alone([&] {
      for (u32 page = 0; page < kPages; page += 1 + random.below(random.one_in(20) ? 300 : 4)) {
        const u32 end = smaller(page + random.below(random.one_in(8) ? 80 : 8), kPages);
        for (; page < end; ++page) {
          list_slab(scene.handle, PageSet::roomy(0), page);
          is_member[page] = true;
        }
      }
    });
    u32 found = 0;
    for (int query = 0; query < 400; ++query) {
      const u32 from = random.below(kPages);
      const u32 count = 1 + random.below(random.one_in(2) ? tuning::kLongRunPages - 1 : 8);
      const u32 alignment = random.one_in(2) ? 1 : (kMaxAlignment / kPageBytes) >> random.below(5);
      u32 expected = kNoPage;
      for (u32 page = kPages - count + 1; page-- > from;) {
        const auto first = is_member.begin() + page;
        if (page % alignment == 0 && std::count(first, first + count, true) == count)
          expected = page;
      }
      u32 page = 0;
      alone([&] { page = find_short_row(set, from, kPages, count, alignment); });
      CHECK_EQ(page, expected);
      found += page != kNoPage;
    }
    CHECK(found > 100 && found < 400);
  });
}

TEST_CASE(a_chunk_that_cannot_be_lengthened_stays_with_its_owner) {
  in_one_scene([](Scene& scene) {
    const driver::Blocks one = driver::allocate(scene.owner, 1, 100);
    driver::Blocks all = driver::fill(scene.owner, 3 * kPage / 4);
    all.push_back(one[0]);
    void* moved = one[0].pointer;
    alone([&] { moved = scene.heap.realloc(one[0].pointer, 3 * kPage / 4); });
    CHECK(moved == nullptr);
    driver::expect_live(scene.owner, driver::without_nulls(all));
  });
}

TEST_CASE(a_search_builds_a_slab_rather_than_pass_many_full_ones_unless_it_is_thorough) {
  for (const bool is_thorough : {false, true}) {
    in_one_scene([&](Scene& scene) {
      for (u32 full = 0; full < tuning::kSlabMisses; ++full) const Slab slab(scene);
      const Slab last(scene);
      last.free(0, 1);
      driver::allocate(scene.owner, 1, driver::kSmallestHeap / 3);  // so that memory is low
      LeaseRequest request{};
      request.slot_bits = last.slot.bits;
      request.lanes = 1;
      request.refills_slot = true;
      request.is_thorough = is_thorough;
      Lease lease{};
      alone([&] { lease = search_for_lease(scene.handle, request); });
      CHECK(lease.remaining() > 0);
      CHECK_EQ(lease.page() == last.page, is_thorough);
    });
  }
}

TEST_CASE(a_wave_finds_the_last_chunks_of_several_slabs) {
  in_many_scenes([](Scene& scene) {
    constexpr u32 kSlabs = 3;
    const u32 first = scene.handle->layout.first_page;
    const auto words_of = [](u32 slab) { return kBitfieldWordsPerPage - 31 * slab; };
    const auto chunk_of = [&](u32 slab) { return words_of(slab) * kWordBits - 1 - slab; };
    for (u32 slab = 0; slab < kSlabs; ++slab) {
      u64* const bitfield = scene.handle.bitfield(first + slab);
      std::fill_n(bitfield, kBitfieldWordsPerPage, 0);
      bitfield[chunk_of(slab) / kWordBits] = bit_in_word(chunk_of(slab));
    }
    // Lanes 2, 5 and 8 seek, so that one team goes round the end of the mask.
    std::vector<u32> chunks(10);
    run(1, chunks.size(), [&](u32 lane) {
      const u32 slab = lane / 3 % kSlabs;
      chunks[lane] = probe_for_chunks(scene.handle, 0x3FF, first + slab, words_of(slab), lane,
                                      lane % 3 == 2 ? kNoChunk : lane);
    });
    for (u32 lane = 0; lane < chunks.size(); ++lane) {
      CHECK_EQ(chunks[lane], lane % 3 == 2 ? chunk_of(lane / 3) : lane);
    }
  });
}

TEST_CASE(a_waiter_bypasses_a_stalled_slot_but_not_for_the_time_that_the_heap_grew) {
  in_one_scene([](Scene& scene) {
    const Slot slot = Slot::of(0, 0);
    Refill refill(slot);
    u32 polls = 0;
    bool has_left_early = true;
    Lease served{};
    alone([&] {
      take_tickets(scene.handle, slot, 1);  // by a refiller that stalls
      refill.accept(take_tickets(scene.handle, slot, 1), 1);
      const GrowthState growth = growth_state(scene.handle);
      lock_growth(scene.handle, growth);
      for (u32 poll = 0; poll < 3 * tuning::kSlotPolls; ++poll) refill.poll(scene.handle, 1);
      has_left_early = refill.must_search();
      unlock_growth(scene.handle, growth);
      for (; !refill.must_search() && polls <= tuning::kSlotPolls; ++polls) {
        refill.poll(scene.handle, 1);
      }
      install_lease(scene.handle, slot, Lease::fresh(scene.handle->layout.first_page, 5));
      served = refill.poll(scene.handle, 1);
    });
    CHECK(!has_left_early);
    CHECK_EQ(polls, tuning::kSlotPolls);
    CHECK_EQ(served.remaining(), 5);
  });
}

TEST_CASE(the_slab_of_a_bypass_wastes_at_most_an_eighth) {
  for (u32 size_class = class_of(kPage / 8); size_class < kClasses; ++size_class) {
    in_one_scene([&](Scene& scene) {
      LeaseRequest request{};
      request.slot_bits = Slot::of(0, size_class).bits;
      request.lanes = 1;
      Lease lease{};
      alone([&] { lease = search_for_lease(scene.handle, request); });
      const SlabState state{*scene.handle.state(lease.page())};
      CHECK(state.is_open());
      CHECK(state.capacity() * class_size(size_class) >= state.pages() * kPage / 8 * 7);
    });
  }
}

TEST_CASE(a_carver_that_loses_one_chunk_puts_back_all_the_others) {
  const u64 with_gap = ~bit_in_word(5);
  u64 bitfield[2] = {~u64{0}, with_gap};
  bool has_claimed = true;
  alone([&] { has_claimed = claim_chunks(bitfield, 10, 100); });
  CHECK(!has_claimed);
  CHECK_EQ(bitfield[0], ~u64{0});
  CHECK_EQ(bitfield[1], with_gap);
}

TEST_CASE(a_page_is_carved_though_a_hole_beside_it_has_struck_one_of_its_chunks) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    slab.free(2, 8);
    CHECK_EQ(pages_carved(scene), 2u);
    slab.free(13, 16);
    CHECK_EQ(pages_carved(scene), 1u);
    slab.free(10, 13);
    CHECK_EQ(pages_carved(scene), 1u);
    scene.owner.verify();
  });
}

TEST_CASE(a_carver_leaves_the_chunks_that_others_hold_tickets_for) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    slab.free(13, 16);
    Lease lease{};
    alone([&] { lease = try_lease(scene.handle, slab.slot, slab.page, Room::any, 1); });
    CHECK_EQ(pages_carved(scene), 0u);
    alone([&] { return_tickets(scene.handle, lease); });
    CHECK_EQ(pages_carved(scene), 1u);
    scene.owner.verify();
  });
}

TEST_CASE(a_page_that_empties_during_a_carving_is_found_by_a_later_one) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    slab.free(13, 15);
    SlabState begun{};
    alone([&] { begun = begin_carving(scene.handle, slab.page); });
    CHECK_EQ(begun.available(), 2u);
    slab.free(15, 16);
    CHECK_EQ(pages_carved(scene), 0u);
    alone([&] { end_carving(scene.handle, slab.page, begun.available(), 0, false); });
    CHECK_EQ(pages_carved(scene), 1u);
    scene.owner.verify();
  });
}

// Such a free may be the slab's last, and then nothing has the slab inspected again.
TEST_CASE(a_carver_sees_the_bit_of_every_free_that_it_has_counted) {
  in_many_scenes([](Scene& scene) {
    const Slab slab(scene);
    slab.free(13, 14);
    slab.free(15, 16);
    u32 carved = 0;
    run(2, 1, [&](u32 thread) {
      if (thread == 0) return scene.heap.free(slab.chunk(14));
      while (SlabState{peek(scene.handle.state(slab.page))}.available() != 3) continue;
      carved = carve_slab(scene.handle, slab.page);
    });
    CHECK_EQ(carved, 1u);
  });
}

TEST_CASE(a_slab_that_closes_leaves_its_holes_to_their_new_owners) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    slab.free(13, 16);
    CHECK_EQ(pages_carved(scene), 1u);
    const driver::Blocks others = driver::fill(scene.owner, kPage);
    slab.free(0, 13);
    driver::expect_live(scene.owner, others);
  });
}

// A new slab on the first page would make its own entries pass for those of the old one.
TEST_CASE(a_slab_with_holes_frees_its_first_page_last) {
  in_many_scenes([](Scene& scene) {
    const Slab slab(scene);
    slab.free(5, 16);
    CHECK_EQ(pages_carved(scene), 4u);
    slab.free(1, 5);
    bool was_last = false;
    run(2, 1, [&](u32 thread) {
      if (thread == 0) return scene.heap.free(slab.chunk(0));
      while (!is_free_now(scene, slab.page)) continue;
      was_last = is_free_now(scene, slab.page + 1);
    });
    CHECK(was_last);
  });
}

TEST_CASE(a_window_that_cannot_be_had_gives_back_the_pages_that_it_held) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    bool is_refused = false;
    alone([&] {
      const GrowthState growth = growth_state(scene.handle);
      is_refused = lock_growth(scene.handle, growth) &&
                   !take_window(scene.handle, growth, {slab.page, Slab::kPages + 4}, true);
    });
    CHECK(is_refused);
    scene.owner.verify();
  });
}

TEST_CASE(a_run_that_loses_the_race_for_its_last_page_gives_back_the_others) {
  in_many_scenes([](Scene& scene) {
    const u32 first = scene.handle->layout.first_page;
    run(2, 1, [&](u32 thread) {
      const PageRun extra{first + thread, 2 - thread};
      for (int round = 0; round < 8; ++round) {
        if (try_to_extend(scene.handle, extra, 0) != Extension::done) continue;
        free_runs(scene.handle, 1, extra.first, extra.count);
      }
    });
    driver::expect_empty(scene.owner);
  });
}

TEST_CASE(a_run_that_has_shrunk_frees_only_what_it_kept) {
  in_one_scene([](Scene& scene) {
    void* block = driver::allocate(scene.owner, 1, 8 * kPage)[0].pointer;
    alone([&] { block = scene.heap.realloc(block, 6 * kPage); });
    const driver::Blocks others = driver::fill(scene.owner, kPage);
    alone([&] { scene.heap.free(block); });
    driver::expect_live(scene.owner, others);
  });
}

TEST_CASE(stragglers_count_after_any_lease_but_a_quick_one_or_one_that_waited_for_growth) {
  in_one_scene([](Scene& scene) {
    const Slab older(scene);
    const auto are_met = [&](u32 lease_microseconds, u32 microseconds_since_growth) {
      bool result = false;
      alone([&] {
        const Handle heap = scene.handle;
        heap->reply_time = hw::clock_ticks() - heap.ticks(microseconds_since_growth);
        RefillHints hints(heap, older.slot);
        hints.history = SlotHistory::of(older.page, kPage, kPage, 0, 0);
        hints.lease_age = static_cast<u32>(heap.ticks(lease_microseconds));
        result = meets_stragglers(heap, hints, older.slot);
      });
      return result;
    };
    CHECK(!are_met(5000, 100000));
    older.free(0, 8);
    CHECK(are_met(1000, 100000));
    CHECK(!are_met(100, 100000));
    CHECK(!are_met(1000, 1000));
    CHECK(are_met(5000, 1000));
  });
}

TEST_CASE(a_busy_slot_soon_forgets_its_stragglers) {
  in_one_scene([](Scene& scene) {
    const Slab older(scene);
    older.free(0, 8);
    u32 frugal_leases = 0;
    const auto refill_after = [&](u32 microseconds) {
      alone([&] {
        RefillHints hints(scene.handle, older.slot);
        hints.history = SlotHistory::of(older.page, kPage, kPage, frugal_leases, 0);
        hints.lease_age = static_cast<u32>(scene.handle.ticks(microseconds));
        frugal_leases = next_frugal_leases(scene.handle, hints, older.slot);
      });
      return frugal_leases;
    };
    CHECK(refill_after(5000) != 0);
    for (int lease = 1; lease < 15; ++lease) CHECK(refill_after(20) != 0);
    CHECK_EQ(refill_after(20), 0u);
    CHECK_EQ(refill_after(20), 0u);
  });
}

TEST_CASE(a_whole_wave_makes_no_long_search_among_stragglers) {
  rocalloc::HostHeap owner = driver::fixed_heap(32 << 20);
  const Handle handle(owner.heap().handle());
  const auto plan_for = [&](u32 lanes, u32 roomy_slabs = 1) {
    LeasePlan plan{};
    alone([&] {
      RefillHints hints(handle, Slot{});
      hints.history = SlotHistory::of(kNoPage, kPage, kPage, SlotHistory::kMaxFrugalLeases, 0);
      hints.roomy_slabs = roomy_slabs;
      plan = plan_lease(handle, hints, Slot{}, lanes, false);
    });
    return plan;
  };
  CHECK(plan_for(8).packs_tightly() && !plan_for(8).may_give_up);
  CHECK(!plan_for(wave_size()).packs_tightly() && plan_for(wave_size()).may_give_up);
  CHECK(!plan_for(wave_size(), 1000).may_give_up);
}

TEST_CASE(compute_units_choose_different_slabs_of_a_cluster) {
  in_one_scene([](Scene& scene) {
    constexpr u32 kSlabs = 16;
    std::set<u32> units;
    std::set<u32> chosen;
    const PageSet set(scene.handle, PageSet::roomy(0));
    alone([&] { set.insert_run(kWordBits, kSlabs); });
    run(kSlabs, 1, [&](u32) {
      units.insert(hw::compute_unit());
      chosen.insert(set.one_of_next(kWordBits, 2 * kWordBits, false));
      CHECK_EQ(set.one_of_next(kWordBits, 2 * kWordBits, true), kWordBits);
    });
    CHECK(units.size() > 1);
    CHECK_EQ(chosen.size(), units.size());
    CHECK(*chosen.begin() >= kWordBits && *chosen.rbegin() < kWordBits + kSlabs);
  });
}

TEST_CASE(a_pause_of_the_gpu_leaves_a_run_most_of_its_patience) {
  in_one_scene([](Scene& scene) {
    const auto searches_until_null = [&](u32 pause_microseconds) {
      u32 searches = 0;
      alone([&] {
        SearchPolicy policy;
        for (auto past = SearchPolicy::Past::nothing_yet;; past = SearchPolicy::Past::as_told) {
          const auto outcome = policy.step(scene.handle, {kRunClass, 2, 1}, 0, past);
          if (outcome.verdict == SearchPolicy::Verdict::give_up) return;
          if (!outcome.is_search()) continue;
          note_put_back(scene.handle);  // each search fails, in a heap that never stands still
          hw::sleep(1000 * (++searches == 2 ? pause_microseconds : 100));
        }
      });
      return searches;
    };
    const u32 undisturbed = searches_until_null(100);
    CHECK(undisturbed > 40 && undisturbed <= 60);
    CHECK(searches_until_null(50'000) > undisturbed * 2 / 3);
  });
}

TEST_CASE(a_forwarding_lease_has_no_chunks_to_take_or_to_evict) {
  rocalloc::HostHeap owner = driver::fixed_heap(4 * tuning::kBytesPerShard);
  const Handle handle(owner.heap().handle());
  CHECK(handle.shards() > 1);
  alone([&] {
    for (u32 shard = 1; shard < handle.shards(); ++shard) {
      // A slot that had tickets before it forwarded still counts as leased.
      const Slot slot = Slot::of(shard, 0);
      mark_leased(handle, slot);
      install_lease(handle, slot, Lease::forwarding(100));
    }
  });
  const driver::Blocks blocks = driver::allocate(owner, 32, 16, 2);
  owner.trim();
  driver::expect_live(owner, blocks);
  CHECK_EQ(*handle.state(kNoPage), 0u);
}

TEST_CASE(pages_that_are_carved_from_a_new_slab_stay_listed_as_free) {
  constexpr u32 kChunkBytes = 60 << 10;
  rocalloc::HostHeap owner = driver::fixed_heap(32 << 20);
  const Handle handle(owner.heap().handle());
  for (int round = 0; round < 300; ++round) {
    owner.reset();
    bool is_shared = false;
    run(2, 1, [&](u32 thread) {
      if (thread == 1) {
        // NOLINTNEXTLINE(clang-diagnostic-for-loop-analysis): the other thread sets it
        for (; !is_shared; hw::sleep(16)) reclaim_anything(handle, 4, true);
        return;
      }
      const Slot slot = Slot::of(0, class_of(kChunkBytes));
      record_lease(handle, slot, SlotHistory::of(kNoPage, 0, 8 << 20, 0, short_clock()));
      LeaseRequest request{};
      request.slot_bits = slot.bits;
      request.lanes = request.is_whole_wave = request.refills_slot = 1;
      take_tickets(handle, slot, 1);
      search_for_lease(handle, request);
      is_shared = true;
    });
    owner.verify();
  }
}

TEST_CASE(a_refusal_by_the_driver_does_not_stand_against_a_later_and_longer_run) {
  constexpr u64 kMiB = 1 << 20;
  const rocalloc::HostHeap owner = driver::growing_heap(256 * kMiB);
  // This leaves an empty slab in the way of any long run.
  driver::Blocks blocks = driver::allocate(owner, 1, 60 * kMiB);
  blocks = driver::joined(blocks, driver::allocate(owner, 1, 64));
  driver::free_all(owner, blocks);
  void* refused = nullptr;
  {
    const driver::OtherUser other;
    alone([&] { refused = owner.heap().malloc(150 * kMiB); });
  }
  CHECK(refused == nullptr);
  alone([&] {
    const u64 start = hw::clock_ticks();
    const u64 ticks = 10000 * Handle(owner.heap().handle())->layout.ticks_per_microsecond;
    while (hw::clock_ticks() - start < ticks) hw::sleep(100000);
  });
  CHECK_EQ(driver::try_allocate(owner, 1, 200 * kMiB).size(), 1u);
}
#endif
