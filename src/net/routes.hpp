// The ways from this host's interfaces to those of a peer.
#pragma once

#include "net/interfaces.hpp"

namespace tutti::core {

// What a rank tells its peers about striping.
struct RailOffer {
  // Where it listens, one for each interface. The unused ones have no port.
  std::array<Address, kMostInterfaces> addresses;
  // Two ranks stripe only if both have a 1 here.
  std::uint64_t stripes;
};

struct RailRoute {
  Address address;
  // If empty, the kernel chooses.
  std::optional<Interface> from{};
};

// Whether it is loopback or an address of one of `own`.
bool is_of_this_host(const Address& address, std::span<const Interface> own);

// The first leads to `main`. Each other pairs one of `own` with an offered address in its subnet, and neither
// is used twice.
std::vector<RailRoute> routes_to(const Address& main, std::span<const Address> offered,
                                 std::span<const Interface> own);

}  // namespace tutti::core
