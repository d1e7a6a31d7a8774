// The memory of all ranks during a symbolic run. It refutes conflicting accesses that have no fixed order.
#pragma once

#include <optional>
#include <vector>

#include "check/clocks.hpp"
#include "check/expressions.hpp"

namespace tutti::core {

class Memory {
 public:
  // Both must outlive this.
  Memory(const Trial& trial, const Clocks& clocks);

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
  struct Location {
    Contents contents;
    int sends = 0;
    bool receiving = false;
    std::optional<Access> write;
    std::vector<Access> reads;
  };

  std::size_t index_of(Place place) const;
  Location& location(Place place) { return locations_[index_of(place)]; }
  void require_order(Access earlier, Access later, Place place) const;

  const Trial& trial_;
  const Clocks& clocks_;
  const Outline& outline_;
  const Meaning& meaning_;
  // By rank and then by space, where its locations begin.
  std::vector<std::size_t> starts_;
  std::vector<Location> locations_;
};

}  // namespace tutti::core
