// This host's network interfaces, and the choice among them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "net/address.hpp"

namespace tutti::core {

// One address of an interface that is up.
struct Interface {
  // Whether `other` is in its subnet.
  bool reaches(const Address& other) const;

  std::string name;
  Address address;
  // The length of the subnet's prefix, counted in the IPv6-mapped form.
  int prefix_bits = 0;
  bool has_carrier = true;
};

std::vector<Interface> system_interfaces();

// What own_addresses() gives on a host with these interfaces.
std::vector<Address> choose_addresses(std::span<const Interface> interfaces, const Settings& settings);

inline constexpr std::size_t kMostInterfaces = 8;

// Those that long transfers may be striped over, best first, with one address each.
std::vector<Interface> rail_interfaces(std::span<const Interface> interfaces, const Settings& settings);

// The addresses among those that any peer which can reach `own` should reach too: in its subnet, or on an
// interface that TUTTI_SOCKET_IFNAME names.
std::vector<Address> equivalent_addresses(const Address& own, std::span<const Interface> interfaces,
                                          const Settings& settings);

// Passes over the interfaces and the family that other libraries' variables name, if this host has none such.
void drop_absent_interfaces(Settings& settings);

}  // namespace tutti::core
