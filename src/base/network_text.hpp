// How addresses, ports and interfaces are written. Nothing here asks the system or the network.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace tutti::core {

inline constexpr int kLastPort = 65535;
inline constexpr const char* kEndpointSyntax = "HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535";

// IPv4 addresses are held in their IPv6-mapped form.
using IpBytes = std::array<std::uint8_t, 16>;
inline constexpr std::size_t kMappedPrefixBytes = 12;

bool is_version_4(const IpBytes& ip);
std::optional<IpBytes> parse_ip(std::string_view text);
std::string describe_ip(const IpBytes& ip);

// Never 0.
std::optional<std::uint16_t> parse_port(std::string_view text);
// "PORT" or "FIRST-LAST".
std::optional<PortRange> parse_port_range(std::string_view text);

struct Endpoint {
  // "name:80", "192.0.2.1:80" or "[2001:db8::1]:80"
  std::string describe() const;

  // Without brackets.
  std::string host;
  std::uint16_t port = 0;
};

std::optional<Endpoint> parse_endpoint(std::string_view text);

// Prefixes of interface names. A leading ^ excludes them, and = or ^= asks for whole names.
struct InterfaceFilter {
  // Lower is better. Empty if the interface is not allowed.
  std::optional<std::size_t> preference_for(std::string_view interface) const;

  bool excludes = false;
  bool whole_names = false;
  std::vector<std::string_view> names{};
};

std::optional<InterfaceFilter> parse_interface_filter(std::string_view text);

}  // namespace tutti::core
