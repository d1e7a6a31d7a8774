// The memory of all ranks during a symbolic run. It refutes conflicting accesses that have no fixed order.
#pragma once

#include <deque>
#include <vector>

#include "check/clocks.hpp"
#include "check/expressions.hpp"

namespace tutti::core {

class Memory {
 public:
  // Both must outlive this.
  Memory(const RunContext& context, const Clocks& clocks);

  // Outside the call, where no step interferes.
  Contents& contents(Place place) { return location(place).contents; }
  bool same(Place a, Place b) const { return index_of(a) == index_of(b); }

  Contents read(Access access, Place place);
  void write(Access access, Place place, Contents contents);

  // A message uses its blocks at any time between its start and the await that covers it.
  Contents begin_send(Access start, Place place);
  void end_send(Access await, Place place);
  void begin_receive(Access start, Place place);
  void end_receive(Access await, Place place, Contents contents);

 private:
  // Small, since a proof for thousands of ranks has tens of millions.
  struct Location {
    Contents contents;
    // No rank until it is written.
    Access write{-1, 0};
    // Begins a chain in reads_ of those since that write.
    int latest_read = -1;
    int sends = 0;
    std::uint32_t latest_send = 0;
    std::int16_t sender = 0;
    bool receiving = false;
  };
  struct Read {
    Access access;
    int earlier;
  };

  std::size_t index_of(Place place) const;
  Location& location(Place place) { return locations_[index_of(place)]; }
  void require_order(Access earlier, Access later, Place place) const;

  const RunContext& context_;
  const Clocks& clocks_;
  const Outline& outline_;
  const Meaning& meaning_;
  // By rank and then by space, where its locations begin.
  std::vector<std::size_t> starts_;
  std::vector<Location> locations_;
  std::deque<Read> reads_;
};

}  // namespace tutti::core
