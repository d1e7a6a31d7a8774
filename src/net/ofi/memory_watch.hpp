// Learns from the kernel when addresses lose the pages that they had: by munmap, mremap, brk, madvise, a
// mapping on top of them, or a fork.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "base/process.hpp"

namespace tutti::core::ofi {

struct AddressRange {
  static AddressRange of(std::span<const std::byte> memory) {
    const auto first = reinterpret_cast<std::uintptr_t>(memory.data());
    return {first, first + memory.size()};
  }

  bool overlaps(AddressRange other) const { return begin < other.end && other.begin < end; }
  bool contains(AddressRange other) const { return begin <= other.begin && other.end <= end; }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

// Any thread may use it.
class MemoryWatch {
 public:
  static constexpr std::size_t kKeptChanges = 256;
  using Changes = std::array<AddressRange, kKeptChanges>;

  // Null where userfaultfd cannot be had. It lasts as long as the process, and so does its thread.
  static MemoryWatch* of_this_process();

  // Returns whether every later change to this memory will be reported. Its pages must be pinned.
  bool watch(AddressRange memory);
  // False while another thread has changed watched memory, and that is not reported yet. Ask before
  // changes_since().
  bool is_up_to_date() const;
  // Lists in `room` the changes after the first `seen`, and adds them to that.
  std::span<const AddressRange> changes_since(std::uint64_t& seen, Changes& room);

 private:
  MemoryWatch();
  bool has_only_private_pages(AddressRange pages) const;
  bool subscribe(AddressRange pages) const;
  void subscribe_to_mappings_round(AddressRange pages);
  void read_events();
  void record(AddressRange change) { changes_[recorded_++ % kKeptChanges] = change; }

  ProcessMark mark_;
  Descriptor events_;
  Descriptor page_map_;

  // A thread that frees memory waits until its event is read, perhaps with the allocator's lock. So whoever
  // holds this must neither allocate nor free.
  std::mutex changes_mutex_;
  Changes changes_{};
  std::uint64_t recorded_ = 0;

  std::mutex mappings_mutex_;
  // Those that need not be looked up again, as of so many changes.
  std::vector<AddressRange> known_mappings_;
  std::uint64_t changes_to_mappings_ = 0;
};

}  // namespace tutti::core::ofi
