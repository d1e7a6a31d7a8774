#include "net/ofi/memory_watch.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <system_error>
#include <thread>

#include "base/numbers.hpp"

namespace tutti::core::ofi {
namespace {

constexpr AddressRange kAllAddresses{0, UINTPTR_MAX};
constexpr std::size_t kMostKnownMappings = 256;
// UFFD_USER_MODE_ONLY, with which it needs no privilege.
constexpr int kOnlyUserFaults = 1;

// Bits of an entry in /proc/self/pagemap.
constexpr std::uint64_t kMappedOnce = std::uint64_t{1} << 56;
constexpr std::uint64_t kOfAFile = std::uint64_t{1} << 61;

// From the first to the last of the mappings that the pages lie in.
AddressRange mappings_round(AddressRange pages) {
  std::ifstream table("/proc/self/maps");
  for (std::string line; std::getline(table, line);) {
    AddressRange mapping;
    const char* const end = line.data() + line.size();
    const char* const dash = std::from_chars(line.data(), end, mapping.begin, 16).ptr;
    if (dash == end) break;
    std::from_chars(dash + 1, end, mapping.end, 16);
    if (mapping.begin >= pages.end) break;
    if (mapping.overlaps(pages))
      pages = {std::min(pages.begin, mapping.begin), std::max(pages.end, mapping.end)};
  }
  return pages;
}

}  // namespace

MemoryWatch* MemoryWatch::of_this_process() {
  static constinit std::atomic<MemoryWatch*> current = nullptr;
  static std::once_flag once;
  // Older kernels may leave the pinned pages to the child.
  std::call_once(
      once, pthread_atfork, nullptr,
      [] {
        MemoryWatch* const watch = current.load(std::memory_order_acquire);
        if (watch == nullptr || watch->mark_.inherited()) return;
        const std::lock_guard lock(watch->changes_mutex_);
        watch->record(kAllAddresses);
      },
      nullptr);

  MemoryWatch* known = current.load(std::memory_order_acquire);
  if (known != nullptr && !known->mark_.inherited()) return known;
  std::unique_ptr<MemoryWatch> made(new MemoryWatch);
  uffdio_api api{UFFD_API, UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE,
                 0};
  if (!made->events_ || !made->page_map_ || ioctl(made->events_.get(), UFFDIO_API, &api) != 0) return nullptr;
  try {
    const SignalShield shield;
    std::thread(&MemoryWatch::read_events, made.get()).detach();
  } catch (const std::system_error&) {
    return nullptr;
  }
  // If another thread was quicker, this one stays idle.
  MemoryWatch* const started = made.release();
  return current.compare_exchange_strong(known, started, std::memory_order_acq_rel) ? started : known;
}

MemoryWatch::MemoryWatch()
    : events_(Descriptor::try_open([] {
        return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | kOnlyUserFaults));
      })),
      page_map_(Descriptor::try_open([] { return open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC); })) {}

bool MemoryWatch::watch(AddressRange memory) {
  const std::size_t page = getpagesize();
  const AddressRange pages{round_down(memory.begin, page), round_up(memory.end, page)};
  if (!has_only_private_pages(pages)) return false;
  subscribe_to_mappings_round(pages);
  return subscribe(pages);
}

// A file can lose its pages without any event, and a page that is shared is replaced at the next write.
bool MemoryWatch::has_only_private_pages(AddressRange pages) const {
  const std::size_t page = getpagesize();
  std::vector<std::uint64_t> entries((pages.end - pages.begin) / page);
  const auto bytes = static_cast<ssize_t>(std::span(entries).size_bytes());
  return pread(page_map_.get(), entries.data(), bytes, pages.begin / page * sizeof entries[0]) == bytes &&
         std::ranges::all_of(entries,
                             [](auto entry) { return (entry & (kMappedOnce | kOfAFile)) == kMappedOnce; });
}

// Nothing is ever write-protected, so this mode brings the events and no faults.
bool MemoryWatch::subscribe(AddressRange pages) const {
  uffdio_register request{{pages.begin, pages.end - pages.begin}, UFFDIO_REGISTER_MODE_WP, 0};
  return ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

// To watch a part of a mapping would split it, and the program could then no longer mremap the whole.
void MemoryWatch::subscribe_to_mappings_round(AddressRange pages) {
  const std::lock_guard lock(mappings_mutex_);
  Changes room;
  for (const AddressRange change : changes_since(changes_to_mappings_, room))
    std::erase_if(known_mappings_, [&](AddressRange known) { return known.overlaps(change); });
  if (std::ranges::any_of(known_mappings_, [&](AddressRange known) { return known.contains(pages); })) return;
  if (known_mappings_.size() == kMostKnownMappings) known_mappings_.clear();
  subscribe(known_mappings_.emplace_back(mappings_round(pages)));
}

// The kernel unmaps before it reports, and a third thread may map the address anew in between. Meanwhile it
// answers every request with EAGAIN, even this empty one.
bool MemoryWatch::is_up_to_date() const {
  uffdio_writeprotect nothing{};
  return ioctl(events_.get(), UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EINVAL;
}

std::span<const AddressRange> MemoryWatch::changes_since(std::uint64_t& seen, Changes& room) {
  const std::lock_guard lock(changes_mutex_);
  std::size_t count = 0;
  if (recorded_ - seen > kKeptChanges) {
    room[count++] = kAllAddresses;
    seen = recorded_;
  }
  while (seen != recorded_) room[count++] = changes_[seen++ % kKeptChanges];
  return std::span(room).first(count);
}

void MemoryWatch::read_events() {
  for (pollfd ready{events_.get(), POLLIN, 0}; (ready.revents & (POLLNVAL | POLLERR)) == 0;
       poll(&ready, 1, -1)) {
    // Reading an event lets its thread go on, and that must then find the change.
    const std::lock_guard lock(changes_mutex_);
    uffd_msg event{};
    if (read(events_.get(), &event, sizeof event) != sizeof event) continue;
    record(event.event == UFFD_EVENT_REMAP
               ? AddressRange{event.arg.remap.from, event.arg.remap.from + event.arg.remap.len}
               : AddressRange{event.arg.remove.start, event.arg.remove.end});
  }
}

}  // namespace tutti::core::ofi
