// Spreads the endpoints of a host over its adapters, each on one that is near it.
#pragma once

#include <span>
#include <string>

#include "base/process.hpp"

namespace tutti::core::ofi {

struct Adapter {
  std::string name;
  // Negative if it is unknown.
  int node;
};

struct AdapterClaim {
  std::size_t index = 0;
  // While it is open, other endpoints of this host prefer other adapters.
  Descriptor socket{};
};

// The NUMA node of a PCI device such as "0000:3b:00.0". Negative if it is unknown.
int node_of_device(const std::string& address);

// Takes the adapter that has the fewest endpoints, among those that are nearest to `node`. Ranks need not
// know each other for this, so it also holds between jobs, and however a launcher numbers its ranks.
AdapterClaim claim_adapter(std::span<const Adapter> adapters, int node);

}  // namespace tutti::core::ofi
