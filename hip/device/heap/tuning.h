// The heap's tuning constants. docs/design.md has the reasons behind them.
#pragma once

#include "../../gpu_utils.h"

namespace rocalloc::detail::tuning {

// A heap has a shard for each compute unit, but none with less memory than this.
constexpr u64 kBytesPerShard = u64{32} << 20;
// A shard that cannot afford a slab sends its callers to one of the first few, and those to shard
// 0.
constexpr u32 kHubShards = 8;

// A shard should serve a launch from about this many slabs of a class.
constexpr u32 kSlabsPerLaunch = 4;
// This many chunks of any class leave little of their last page unused.
constexpr u32 kMinSlabChunks = 8;
// A shard that is no hub has a slab of its own only if it could afford this many of the least size.
constexpr u32 kLeafSlabs = 4;
// A lease has this many bytes, and where memory allows, this many chunks.
constexpr u32 kMinLeaseBytes = 4096;
constexpr u32 kMinLeaseChunks = 16;
// A slot that forwards thinks again after this many leases' worth of calls, within these bounds.
constexpr u32 kForwardedLeases = 4;
constexpr u32 kMinForwardedCalls = 256;
constexpr u32 kMaxForwardedCalls = 4096;

// All slots together hold about one part in this many of the free memory.
constexpr u32 kSpareParts = 2;
// A heap also grows for its slots: by a page for each wave of the launch, within these bounds.
constexpr u32 kMinSlotBudgetPages = 384;
constexpr u32 kMaxSlotBudgetPages = 1536;
// The slabs of a launch that turns its blocks over take about this many times that budget.
constexpr u32 kBudgetsPerHeap = 2;
// The first growth for a slab commits a page for each wave too, up to this many.
constexpr u32 kFirstGrowthPages = 1792;
// With less than one part in this many free, free chunks are sought before free pages. A wave that
// asks for one size alone is filling memory rather than turning it over, and goes on for longer.
constexpr u32 kLowParts = 2;
constexpr u32 kLowPartsForWholeWave = 32;
// With less than one part in this many, a lease is just large enough for those who wait for it.
constexpr u32 kScantParts = 6;

// A launch's size says nothing of its loops. So a lease that is used up quickly is followed by one
// twice as large, and one that is used up slowly by one half as large.
constexpr u32 kQuickTurnoverMicroseconds = 400;
constexpr u32 kSlowTurnoverMicroseconds = 3200;
// The same, where large leases would waste memory.
constexpr u32 kFrugalQuickMicroseconds = 50;
constexpr u32 kFrugalSlowMicroseconds = 200;
// Slots that go through leases this large so quickly leave a few roomy slabs aside.
constexpr u32 kLargeLeaseBytes = 1u << 20;

// Whoever takes this many pages also looks for one slot that has been idle for this long.
constexpr u32 kTidyingPages = 16;
constexpr u32 kIdleMicroseconds = 2000;

// A slab is reused ahead of fresh pages once one part in this many is free.
constexpr u32 kRoomyParts = 8;
// A slab has stragglers if one part in the first number is free, and one in the second still live.
constexpr u32 kDeadParts = 8;
constexpr u32 kStragglerParts = 32;
// For this long after the heap has grown, only a slow lease is trusted to show them.
constexpr u32 kSettlingMicroseconds = 20000;

// Where slabs are packed tightly, one is chosen from the lowest that has room and those within one
// part in this many of the heap above it.
constexpr u32 kPackingParts = 256;
// A searcher that loses the race for a slab this many times looks elsewhere.
constexpr u32 kLeaseTries = 6;
// Where slots fight for used slabs, a refiller's first search builds one after this many have had
// nothing for it, as long as one part in this many of the heap is free.
constexpr u32 kSlabMisses = 2;
constexpr u32 kReserveParts = 32;
// In a heap that is half full, a short run first looks this far for a hole that it nearly fills.
constexpr u32 kSnugSearchPages = 32768;

// The search for pages starts again from the bottom once it has come this many times as far as the
// pages in use would reach.
constexpr u32 kRewindSpread = 4;
constexpr u32 kMinRewindPages = 64;
// A searcher leaves this many holes to those who were sent to them, before it takes any it sees.
constexpr u32 kYieldingTries = 6;
// A run of this many pages is placed apart from slabs, and may have slabs cleared out of its way.
constexpr u32 kLongRunPages = 64;

// Waiting waves poll at once at first, then with sleeps that grow to a bound.
constexpr u32 kSleepStepNanoseconds = 16;
constexpr u32 kMaxSleepNanoseconds = 1024;
// Polls before a waiter bypasses its slot: about 1 ms. Where leases are a few chunks each, others
// may always be quicker to take them.
constexpr u32 kSlotPolls = 704;
// The same, about 30 us, for lanes that were forwarded and together want more than this many bytes.
constexpr u32 kHubPolls = 32;
constexpr u32 kLargeDemandBytes = 8192;
// Polls before realloc stops waiting for pages that the holder of the lock on growth may be moving.
constexpr u32 kExtensionPolls = 384;
// Polls between searches, while another lane waits for the host.
constexpr u32 kPollsPerSearch = 256;

// Before the heap grows, one attempt to reclaim memory evicts and inspects no more than this.
constexpr u32 kCheapEvictions = 32;
constexpr u32 kCheapInspections = 512;
// A call lets the heap grow after this many such attempts. With four, it can pass the footprint
// bound.
constexpr u32 kReclaimRounds = 8;
// It waits this long for the attempts of others.
constexpr u32 kReclaimWaitMicroseconds = 2000;

// After slots were emptied for want of memory, searches take only what they need for this many
// changes of the heap, or they would pass the last free chunks to and fro.
constexpr u32 kTightEpochs = 256;

// A heap that cannot grow does so too, with this many in the first attempt.
constexpr u32 kFirstReclaims = 32;

// In a heap that never stands still, a call gives null after this many fruitless searches of the
// whole heap, and one for several pages after this long and at least this many.
constexpr u32 kPatientSearches = 1023;
constexpr u32 kRunPatienceMicroseconds = 6000;
constexpr u32 kFewestRunSearches = 4;

// How long the driver's refusal stands.
constexpr u32 kRefusalMicroseconds = 2000;
// How long the server may take to answer. Kernels run on while their process is suspended, and
// cannot tell that from a server that has died.
constexpr u32 kServerDeadlineMicroseconds = 600000000;

}  // namespace rocalloc::detail::tuning
