// Chooses among the entries that libfabric lists: one for each provider and adapter.
#pragma once

#include <vector>

#include "net/ofi/adapters.hpp"
#include "net/ofi/library.hpp"
#include "net/transport.hpp"

namespace tutti::core::ofi {

// Those that suit an Endpoint, best first, each with RMA if it has that. `address` is an IP address, or empty
// for any. Never empty.
std::vector<Info> find_entries(const std::string& address);

struct Choice {
  Info info;
  AdapterClaim claim;
};

// The best provider, on an adapter that is near the rank and has few endpoints.
Choice choose_entry(const TransportRequest& request);

}  // namespace tutti::core::ofi
