// IP addresses, and which of this host's to offer to peers.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace tutti::core {

// Plain bytes without padding, so that it can travel in ids and peer infos. IPv4 addresses are held in their
// IPv6-mapped form.
struct Address {
  static Address from_socket_address(const sockaddr* address);
  // "192.0.2.1" or "2001:db8::1", with port 0.
  static std::optional<Address> from_literal(std::string_view text);
  static Address loopback(int family, std::uint16_t port = 0);

  bool operator==(const Address&) const = default;
  // AF_INET or AF_INET6.
  int family() const;
  bool is_loopback() const;
  // Returns the length.
  socklen_t to_socket_address(sockaddr_storage& storage) const;
  // "192.0.2.1:80" or "[2001:db8::1]:80"
  std::string describe() const;

  std::array<std::uint8_t, 16> ip{};
  // 0 if there is no address.
  std::uint16_t port = 0;
};

// Reads "192.0.2.1:80", "[2001:db8::1]:80" or "name:80", and looks a name up. Never empty. The family that
// the settings prefer comes first. `source` names the variable in errors.
std::vector<Address> resolve(std::string_view text, std::string_view source, const Settings& settings);

// This host's addresses that the settings allow, best first, with port 0. Never empty.
std::vector<Address> own_addresses(const Settings& settings);

}  // namespace tutti::core
