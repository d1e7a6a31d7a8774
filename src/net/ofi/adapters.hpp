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

// Takes the adapter that has the fewest endpoints, among those on `node` if there are any. Ranks need not
// know each other for this, so it also holds between jobs, and however a launcher numbers its ranks.
AdapterClaim claim_adapter(std::span<const Adapter> adapters, int node);

}  // namespace tutti::core::ofi
