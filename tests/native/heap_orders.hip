// Orders that the heap's parts promise each other. Each is needed, but only in a window so narrow
// that random programs seldom show the harm, so these cases look at the metadata directly.
#include "emulator_driver.h"

#ifdef ROCALLOC_CPU
#include "heap_scene.h"

namespace {

// Two lanes of one wave run `first`, and then a lane of another wave runs `second`. Their turns are
// kept by means that order nothing.
void in_turn(const std::function<void(u32)>& first, const std::function<void()>& second) {
  u32 finished = 0;
  run(2, 2, [&](u32 thread) {
    if (thread < 2) first(thread), ++finished;
    if (thread != 2) return;
    while (finished != 2) hw::sleep(10);
    second();
  });
}

// Whoever runs `take` sees all that another lane did before it ran `give`.
void expect_handover(Scene& scene, const std::function<void()>& give,
                     const std::function<bool()>& take) {
  bool was_taken = false;
  const auto write_and_give = [&](u32 lane) {
    if (lane != 0) return;
    hw::note_write(&scene.data, sizeof scene.data);
    give();
  };
  in_turn(write_and_give, [&] {
    was_taken = take();
    hw::note_read(&scene.data, sizeof scene.data);
  });
  CHECK(was_taken);
}

// Both lanes of a wave run `work`, and then see all that another lane did in an earlier visit.
void expect_to_follow_a_visit(Scene& scene, const std::function<void(u32)>& work) {
  bool has_visited = false;
  run(2, 2, [&](u32 thread) {
    if (thread == 2) {
      begin_visit(scene.handle);
      hw::note_write(&scene.data, sizeof scene.data);
      end_visit(scene.handle, false);
      has_visited = true;
    } else if (thread < 2) {
      while (!has_visited) hw::sleep(10);
      rocalloc::gpu::sync_lanes(0b11);
      work(thread);
      hw::note_read(&scene.data, sizeof scene.data);
    }
  });
}

}  // namespace

TEST_CASE(a_visit_sees_what_another_has_put_back) {
  in_many_scenes([](Scene& scene) {
    const auto put_back = [&](u32 lane) {
      if (lane != 0) return;
      begin_visit(scene.handle);
      hw::note_write(&scene.data, sizeof scene.data);
      note_put_back(scene.handle);
    };
    in_turn(put_back, [&] {
      begin_visit(scene.handle);
      hw::note_read(&scene.data, sizeof scene.data);
    });
  });
}

TEST_CASE(who_takes_a_slab_from_a_set_sees_why_it_was_put_there) {
  in_many_scenes([](Scene& scene) {
    const PageSet set(scene.handle, PageSet::roomy(0));
    const auto insert = [&](u32 lane) {
      if (lane != 0) return;
      // The first member of a word has a fence of its own.
      list_slab(scene.handle, PageSet::roomy(0), 1);
      hw::note_write(&scene.data, sizeof scene.data);
      list_slab(scene.handle, PageSet::roomy(0), 2);
    };
    bool was_there = false;
    in_turn(insert, [&] {
      was_there = set.remove(2);
      hw::note_read(&scene.data, sizeof scene.data);
    });
    CHECK(was_there);
  });
}

TEST_CASE(a_visit_sees_the_work_of_every_lane_of_an_earlier_search) {
  in_many_scenes([](Scene& scene) {
    void* blocks[2] = {};
    in_turn([&](u32 lane) { blocks[lane] = scene.heap.malloc(kPage); },
            [&] {
              begin_visit(scene.handle);
              for (void* block : blocks) scene.heap.usable_size(block);
            });
    CHECK(blocks[0] && blocks[1]);
  });
}

TEST_CASE(a_visit_sees_the_pages_of_every_lane_of_an_earlier_free) {
  in_many_scenes([](Scene& scene) {
    const driver::Blocks blocks = driver::allocate(scene.owner, 2, kPage);
    bool sees_both = false;
    in_turn([&](u32 lane) { scene.heap.free(blocks[lane].pointer); },
            [&] {
              begin_visit(scene.handle);
              sees_both = scene.is_free(blocks[0].pointer) && scene.is_free(blocks[1].pointer);
            });
    CHECK(sees_both);
  });
}

TEST_CASE(every_lane_of_a_search_sees_the_pages_that_were_freed_before_it) {
  in_many_scenes([](Scene& scene) {
    driver::leave_pages(scene.owner, 2);
    void* const block = driver::allocate(scene.owner, 1, 2 * kPage)[0].pointer;
    bool is_freed = false;
    u32 served = 0;
    run(2, 2, [&](u32 thread) {
      if (thread == 0) scene.heap.free(block), is_freed = true;
      if (thread < 2) return;
      while (!is_freed) hw::sleep(10);
      if (search_runs(scene.handle, 0b11, 1, 1).page != kNoPage) ++served;
    });
    CHECK_EQ(served, 2u);
  });
}

TEST_CASE(no_lane_frees_pages_before_its_waves_visit_has_begun) {
  in_many_scenes([](Scene& scene) {
    for (int round = 0; round < 20; ++round) {
      const driver::Blocks blocks = driver::allocate(scene.owner, 2, kPage);
      const u64 at_rest = scene.handle->activity;
      bool had_begun = false;
      run(2, 2, [&](u32 thread) {
        if (thread < 2) scene.heap.free(blocks[thread].pointer);
        if (thread != 2) return;
        while (!scene.is_free(blocks[1].pointer)) continue;
        had_begun = hw::load<acquire, device_scope>(&scene.handle->activity) != at_rest;
      });
      CHECK(had_begun);
    }
  });
}

TEST_CASE(every_lane_sees_the_room_that_its_wave_has_freed) {
  in_many_scenes([](Scene& scene) {
    for (const u32 lanes : {2u, wave_size()}) {
      scene.owner.reset();
      const driver::Blocks blocks = driver::allocate(scene.owner, lanes, 16);
      const u64* const state = scene.handle.state(scene.handle.page_of(blocks[0].pointer));
      u32 content = 0;
      run(1, lanes, [&](u32 lane) {
        scene.heap.free(blocks[lane].pointer);
        if (SlabState{peek(state)}.available() == lanes) ++content;
      });
      CHECK_EQ(content, lanes);
    }
  });
}

TEST_CASE(lanes_zero_a_checked_block_only_after_its_owner_has_looked_at_it) {
  rocalloc::Options options;
  options.initial = options.limit = driver::kSmallestHeap;
  options.checked = true;
  in_many_scenes([&](Scene& scene) {
    scene.owner = rocalloc::HostHeap(options);
    const rocalloc::Heap heap = scene.owner.heap();
    for (int round = 0; round < 2; ++round) {
      run(1, 3, [&](u32) { heap.free(heap.calloc(1000, 1)); });
      scene.owner.trim();  // so that the next round gets the same memory
    }
    CHECK_EQ(scene.owner.stats().failed_allocations, 0u);
    scene.owner.verify();
  });
}

TEST_CASE(the_lock_on_growth_passes_on_its_holders_work) {
  for (const bool locks : {true, false}) {
    in_one_scene([&](Scene& scene) {
      const GrowthState grown = GrowthState::of(1, 0);
      expect_handover(
          scene, [&] { unlock_growth(scene.handle, grown); },
          [&] {
            return locks ? lock_growth(scene.handle, grown)
                         : growth_state(scene.handle).bits == grown.bits;
          });
    });
  }
}

TEST_CASE(who_erases_verdicts_follows_those_who_recorded_them) {
  in_one_scene([](Scene& scene) {
    expect_handover(
        scene, [&] { record_verdict(scene.handle, kRunClass, Exhaustion::of(0, 1, 1)); },
        [&] {
          end_visit(scene.handle, true);  // with no begin_visit, whose acquire would also serve
          return peek(&scene.handle->exhaustion[kRunClass]) == 0;
        });
  });
}

TEST_CASE(a_null_by_a_recorded_verdict_is_ordered_among_the_visits) {
  in_many_scenes([](Scene& scene) {
    driver::fill(scene.owner, kPage);
    const auto fail = [&](u32) { CHECK(scene.heap.malloc(16) == nullptr); };
    run(1, 2, fail);  // records the verdict
    const u64 activity = scene.handle->activity;

    const auto write_and_fail = [&](u32 lane) {
      // The second lane does not lead its wave's call.
      if (lane == 1) hw::note_write(&scene.data, sizeof scene.data);
      fail(lane);
    };
    in_turn(write_and_fail, [&] {
      begin_visit(scene.handle);
      end_visit(scene.handle, false);
      hw::note_read(&scene.data, sizeof scene.data);
    });
    CHECK_EQ(scene.handle->activity, activity);

    expect_to_follow_a_visit(scene, fail);
    CHECK_EQ(scene.handle->activity, activity);
  });
}

TEST_CASE(a_short_run_that_waits_for_a_long_one_follows_the_visits_too) {
  in_many_scenes([](Scene& scene) {
    driver::fill(scene.owner, kPage);
    expect_to_follow_a_visit(scene, [&](u32 lane) {
      const u32 pages = lane == 0 ? tuning::kLongRunPages : 1;
      CHECK(allocate_run(scene.handle, 0b11, pages * kPage, 1) == nullptr);
    });
  });
}

TEST_CASE(every_lane_that_catches_up_follows_the_visits) {
  in_many_scenes([](Scene& scene) {
    expect_to_follow_a_visit(scene, [&](u32) { catch_up_with_visits(scene.handle, 0b11); });
  });
}

TEST_CASE(who_evicts_a_slot_sees_its_lease) {
  in_many_scenes([](Scene& scene) {
    const Slab slab(scene);
    slab.free(0, 2);
    const auto install = [&] {
      LeaseRequest request{};
      request.slot_bits = slab.slot.bits;
      request.refills_slot = true;
      const Lease lease = try_lease(scene.handle, slab.slot, slab.page, Room::any, 2);
      LeasePlan plan{};
      plan.bytes = kPage;
      share_lease(scene.handle, request, plan, lease, 0);
    };
    expect_handover(scene, install, [&] { return evict_slot(scene.handle, slab.slot); });
  });
}

// The slot's bit may date from an earlier lease, and then orders nothing.
TEST_CASE(who_returns_fresh_tickets_follows_the_builder_of_their_slab) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    const auto install = [&] {
      hw::fence<release, device_scope>();
      install_lease(scene.handle, slab.slot, Lease::fresh(slab.page, 1));
    };
    expect_handover(scene, install, [&] {
      Lease lease{};
      while (lease.remaining() == 0) lease = withdraw_lease(scene.handle.slot(slab.slot.index()));
      return_tickets(scene.handle, lease);
      return lease.page() == slab.page;
    });
  });
}

TEST_CASE(who_leases_returned_tickets_sees_their_bits) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    const auto give_back = [&] { return_tickets(scene.handle, Lease::fresh(slab.page, 1)); };
    expect_handover(scene, give_back, [&] {
      Lease lease{};
      while (lease.remaining() <= 0) {
        lease = try_lease(scene.handle, slab.slot, slab.page, Room::any, 1);
      }
      return lease.remaining() == 1;
    });
  });
}

TEST_CASE(who_leases_the_rest_of_a_new_slab_sees_its_tables) {
  in_one_scene([](Scene& scene) {
    const PageRun run{scene.handle->layout.first_page, 1};
    expect_handover(
        scene, [&] { build_slab(scene.handle, {}, run, 1); },
        [&] { return try_lease(scene.handle, {}, run.first, Room::any, 1).remaining() == 1; });
  });
}

TEST_CASE(a_carver_follows_the_last_carver) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    slab.free(13, 16);
    alone([&] { begin_carving(scene.handle, slab.page); });
    expect_handover(
        scene, [&] { end_carving(scene.handle, slab.page, 3, 0, false); },
        [&] {
          scene.heap.free(slab.chunk(1));
          return begin_carving(scene.handle, slab.page).is_open();
        });
  });
}

TEST_CASE(a_carver_follows_a_free_that_is_not_yet_counted) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    slab.free(0, 1);  // the third ticket
    slab.free(13, 15);
    const auto set_bit = [&] {
      const u64 own = u64{1} << rocalloc::gpu::lane_id();
      mark_chunk(scene.handle, own, slab.chunk(15), begin_free(scene.handle, own, slab.chunk(15)));
    };
    expect_handover(scene, set_bit, [&] { return carve_slab(scene.handle, slab.page) == 1; });
  });
}

TEST_CASE(who_leases_a_chunk_follows_the_lone_lane_that_gave_it_up) {
  for (const bool moves : {false, true}) {
    in_one_scene([&](Scene& scene) {
      const Slab slab(scene);
      const auto give_up = [&] {
        if (!moves) return scene.heap.free(slab.chunk(1));
        scene.heap.realloc(slab.chunk(1), Slab::kChunkBytes + 1);
      };
      // A refill has a fence of its own, which would hide the lack of one.
      driver::allocate(scene.owner, 1, Slab::kChunkBytes + 1);
      expect_handover(scene, give_up, [&] {
        return try_lease(scene.handle, slab.slot, slab.page, Room::any, 1).remaining() == 1;
      });
    });
  }
}

TEST_CASE(who_takes_a_carved_page_follows_its_carver) {
  in_one_scene([](Scene& scene) {
    const Slab slab(scene);
    slab.free(13, 16);
    expect_handover(
        scene, [&] { carve_slab(scene.handle, slab.page); },
        [&] { return take_pages(scene.handle, slab.page + 5, 1) == 1; });
  });
}

TEST_CASE(who_holds_the_tail_of_a_shrunken_run_follows_its_owner) {
  in_one_scene([](Scene& scene) {
    void* const block = driver::allocate(scene.owner, 1, 8 * kPage)[0].pointer;
    const PageRun tail{scene.handle.page_of(block) + 6, 2};
    expect_handover(
        scene, [&] { scene.heap.realloc(block, 6 * kPage); },
        [&] { return hold_free_pages(scene.handle, tail) == 0; });
  });
}
#endif
