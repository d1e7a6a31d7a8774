// Loads libfabric and chooses a provider.
#pragma once

#include <rdma/fabric.h>

#include <memory>
#include <string>

#include "net/ofi/adapters.hpp"

namespace tutti::core::ofi {

// The rest of libfabric's interface is inline, and calls through tables in its objects.
struct Library {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
  decltype(&fi_version) version;
};

// Loads it once, for the life of the process.
const Library& library();

// libfabric's codes are negative as results and positive in completions. This takes both.
std::string describe(long code);

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;

// What suits an Endpoint, best first. `address` is an IP address, or empty for any.
Info find_providers(const std::string& address);

struct Choice {
  // One entry.
  Info info;
  AdapterClaim claim;
};

// The best provider, on an adapter that is near the NUMA node `node` and has few endpoints.
Choice choose_provider(const std::string& address, int node);

}  // namespace tutti::core::ofi
