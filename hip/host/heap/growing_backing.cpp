// A reserved range that is mapped piece by piece, and the server that maps it when a kernel asks.
#include <algorithm>
#include <exception>
#include <iterator>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "backing.h"

namespace rocalloc::detail {
namespace {

using runtime::kMappingGranule;

constexpr u32 kGranulePages = kMappingGranule / kPageBytes;
static_assert(kGranulePages == kMappingPages);
constexpr u32 kPagesPerMiB = (1u << 20) / kPageBytes;

// Each request costs the kernel a round trip, so a small heap doubles. A larger one adds little:
// its last step must fit within the footprint bound, and most of the time goes on the mappings.
u32 batch_pages(u32 committed) {
  const u32 share = std::min(committed / 6, 16 * kPagesPerMiB + committed / 32);
  const u32 batch = std::max(std::min(committed, 32 * kPagesPerMiB + share), 4 * kPagesPerMiB);
  // A heap may grow this far with next to nothing live, and then the bound has little room left.
  constexpr u32 kForSlots = tuning::kBudgetsPerHeap * tuning::kMaxSlotBudgetPages;
  return committed < kForSlots ? std::min(batch, kForSlots + 8 * kPagesPerMiB - committed) : batch;
}

// Each mapping costs about 50 us, whatever its size, but trim() can only return whole ones.
u32 mapping_pages(u32 committed) {
  return std::clamp(committed / 4 / kGranulePages * kGranulePages, kGranulePages,
                    64 * kPagesPerMiB);
}

class GrowingBacking final : public Backing {
 public:
  GrowingBacking(std::size_t initial, std::size_t limit, int device, bool is_checked)
      : range_(runtime::AddressRange::reserve(limit)),
        plan_(range_->base(), limit, kMappingGranule, is_checked, runtime::device_info(device)),
        table_bytes_(round_up(plan_.table_bytes(), kMappingGranule)) {
    plan_.layout.port = port_.on_device();
    bool has_memory = range_->map(0, table_bytes_);
    while (has_memory && mapped_bytes() < initial && !is_at_limit()) {
      has_memory = map_towards(pages_for(initial - mapped_bytes()));
    }
    if (!has_memory) {
      throw OutOfMemoryError("out of device memory: the driver refused the heap's first " +
                             std::to_string(std::max(initial, table_bytes_)) + " bytes");
    }
    server_ = runtime::Poller::start(device, [this] { return serve(); });
  }

  const Plan& plan() const override { return plan_; }

  std::vector<PageRun> committed_pages() const override {
    const std::lock_guard lock(mutex_);
    std::vector<PageRun> runs;
    for (const auto& [first, count] : mappings_) {
      if (runs.empty() || runs.back().first + runs.back().count != first)
        runs.push_back({first, 0});
      runs.back().count += count;
    }
    return runs;
  }

  std::size_t committed_bytes() const override {
    const std::lock_guard lock(mutex_);
    return mapped_bytes();
  }

  std::size_t peak_committed_bytes() const override {
    const std::lock_guard lock(mutex_);
    return std::max(peak_before_trim_, mapped_bytes());
  }

  u64 host_calls() const override {
    const std::lock_guard lock(mutex_);
    return host_calls_;
  }

  GrowthState growth_state() const override {
    const std::lock_guard lock(mutex_);
    return GrowthState::of(answered_, 0);
  }

  void settle() override {
    serve();
    const std::lock_guard lock(mutex_);
    range_->finish_roll_backs();
    if (!failure_.empty()) throw Error("the heap could not grow: " + std::exchange(failure_, {}));
  }

  bool commit(u32 pages) override {
    const std::lock_guard lock(mutex_);
    for (const u32 goal = pages_ + pages; pages_ < goal;) {
      if (is_at_limit() || !map_towards(goal - pages_)) return false;
    }
    return true;
  }

  void trim(const std::function<bool(PageRun)>& is_free) override {
    const std::lock_guard lock(mutex_);
    range_->finish_roll_backs();
    peak_before_trim_ = std::max(peak_before_trim_, mapped_bytes());
    for (auto mapping = mappings_.begin(); mapping != mappings_.end();) {
      const auto [first, count] = *mapping;
      if (!is_free({first, count})) {
        ++mapping;
        continue;
      }
      range_->unmap(offset_of(plan_.handle.page_address(first)));
      pages_ -= count;
      mapping = mappings_.erase(mapping);
      for_metadata_granules(first, count, [&](std::size_t offset) { --metadata_users_[offset]; });
    }
    for (auto granule = metadata_users_.begin(); granule != metadata_users_.end();) {
      if (granule->second != 0) {
        ++granule;
        continue;
      }
      range_->unmap(granule->first);
      granule = metadata_users_.erase(granule);
    }
  }

 private:
  std::size_t offset_of(const char* address) const {
    return static_cast<std::size_t>(address - range_->base());
  }
  std::size_t mapped_bytes() const {
    return table_bytes_ + metadata_users_.size() * kMappingGranule +
           std::size_t{pages_} * kPageBytes;
  }
  bool is_at_limit() const { return pages_ == plan_.layout.usable_pages; }

  // Visits the offsets of the granules that hold these pages' metadata, but for the tables' own.
  template <class Visit>
  void for_metadata_granules(u32 first, u32 count, const Visit& visit) {
    std::size_t at = table_bytes_;
    for (const Plan::Range range : plan_.metadata_of(first, first + count)) {
      at = std::max(at, offset_of(range.begin) / kMappingGranule * kMappingGranule);
      for (; at < offset_of(range.end); at += kMappingGranule) visit(at);
    }
  }

  // The first unmapped stretch from `page` on. It is empty, and at the heap's end, if there is
  // none.
  PageRun gap_from(u32 page) const {
    auto next = mappings_.upper_bound(page);
    if (next != mappings_.begin()) {
      page = std::max(page, std::prev(next)->first + std::prev(next)->second);
    }
    for (; next != mappings_.end() && next->first == page; ++next) page += next->second;
    return {page, (next != mappings_.end() ? next->first : plan_.layout.end_page) - page};
  }

  bool try_map(u32 first, u32 count) {
    bool mapped = true;
    for_metadata_granules(first, count, [&](std::size_t offset) {
      if (!mapped || metadata_users_.count(offset) != 0) return;
      mapped = range_->map(offset, kMappingGranule);
      if (mapped) metadata_users_[offset] = 0;
    });
    if (!mapped || !range_->map(offset_of(plan_.handle.page_address(first)),
                                std::size_t{count} * kPageBytes)) {
      return false;
    }
    for_metadata_granules(first, count, [&](std::size_t offset) { ++metadata_users_[offset]; });
    mappings_[first] = count;
    pages_ += count;
    return true;
  }

  // One mapping: `count` pages or, if the driver refuses that, one granule. Returns its pages.
  u32 map_piece(u32 first, u32 count) {
    if (try_map(first, count)) return count;
    return count > kGranulePages && try_map(first, kGranulePages) ? kGranulePages : 0;
  }

  // Adds one mapping of the `missing` pages, in the lowest gap.
  bool map_towards(u32 missing) {
    const u32 pages = std::min(round_up(missing, kGranulePages), mapping_pages(missing + pages_));
    const PageRun gap = gap_from(plan_.layout.first_page);
    return map_piece(gap.first, std::min(pages, gap.count)) != 0;
  }

  // Maps the gaps in `wanted`, and then those after it, to make up a batch. Returns the page up to
  // which all is mapped.
  u32 grow(PageRun wanted) {
    const u32 batch_end = pages_ + batch_pages(pages_);  // a value of pages_
    const u32 piece = mapping_pages(std::max(batch_end, pages_ + wanted.count));
    u32 page = wanted.first;
    try {
      for (bool is_refused = false;;) {
        const PageRun gap = gap_from(page);
        page = gap.first;
        const u32 missing = std::max(at_least_zero(wanted.end() - page),
                                     is_refused ? 0 : at_least_zero(batch_end - pages_));
        const u32 asked = std::min({round_up(missing, kGranulePages), piece, gap.count});
        const u32 given = asked != 0 ? map_piece(page, asked) : 0;
        if (given == 0) break;
        is_refused |= given < asked;
        page += given;
      }
    } catch (const std::exception& error) {
      failure_ = error.what();
    }
    return page;
  }

  bool serve() {
    const std::lock_guard lock(mutex_);
    const u32 posted = port_->mailbox.last_posted();
    if (posted == answered_) return false;
    hw::note_read(&port_->first_page, 2 * sizeof(u32));
    // A kernel's stray write must not make the host map memory outside the heap.
    const u32 first = std::clamp(port_->first_page / kGranulePages * kGranulePages,
                                 plan_.layout.first_page, plan_.layout.end_page);
    const u32 end = grow({first, std::min(port_->pages_wanted, plan_.layout.end_page - first)});
    hw::note_write(&port_->end_page, sizeof(u32));
    port_->end_page = end;
    port_->mailbox.answer(posted);
    answered_ = posted;
    ++host_calls_;
    return true;
  }

  std::unique_ptr<runtime::AddressRange> range_;
  runtime::Polled<GrowthPort> port_;
  Plan plan_;
  std::size_t table_bytes_;

  mutable std::mutex mutex_;
  std::map<u32, u32> mappings_;                // first page, pages
  std::map<std::size_t, u32> metadata_users_;  // a mapped granule, and the mappings that need it
  u32 pages_ = 0;
  std::size_t peak_before_trim_ = 0;
  u32 answered_ = 0;
  u64 host_calls_ = 0;
  std::string failure_;

  std::unique_ptr<runtime::Poller> server_;  // last, so that it stops first
};

}  // namespace

std::unique_ptr<Backing> make_growing_backing(std::size_t initial, std::size_t limit, int device,
                                              bool is_checked) {
  return std::make_unique<GrowingBacking>(initial, limit / kMappingGranule * kMappingGranule,
                                          device, is_checked);
}

}  // namespace rocalloc::detail
