// The registrations of callers' memory. One is kept after its transfer only if it is costly to make, and if
// Tutti itself has mapped the memory.
#pragma once

#include <list>

#include "base/stopwatch.hpp"
#include "net/ofi/registrar.hpp"
#include "net/own_memory.hpp"

namespace tutti::core::ofi {

class RegistrationCache {
  struct Entry {
    Region region;
    AddressRange range;
    std::uint64_t access;
    // Empty unless it may serve later transfers.
    std::optional<PinnedShare> share{};
    MemoryLife life{};
    int users = 0;
    Clock::time_point last_use{};
  };

  struct Release {
    void operator()(const Region* region) const;

    RegistrationCache* cache;
    std::list<Entry>::iterator entry;
  };

 public:
  // Keeps a registration open for one transfer.
  using Lease = std::unique_ptr<const Region, Release>;

  explicit RegistrationCache(Registrar& registrar) : registrar_(registrar) {}

  // Null if the provider refuses the memory.
  Lease lease(std::span<const std::byte> memory, std::uint64_t access);
  // Registers memory for the caller to keep. Idle entries make room for it if they have to.
  Region add(std::span<const std::byte> memory, std::uint64_t access);
  // Unpins memory that has been freed, or not used for long.
  void tidy();
  // Those that are leased too.
  void close_all();

 private:
  Lease use(std::list<Entry>::iterator entry);
  void admit(Entry& entry);
  void forget_freed_memory();
  // Returns whether there was one.
  bool drop_oldest_idle_entry(Clock::time_point used_before = Clock::time_point::max());

  Registrar& registrar_;
  // The latest used comes first.
  std::list<Entry> entries_;
};

}  // namespace tutti::core::ofi
