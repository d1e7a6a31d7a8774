#include "net/address.hpp"

#include <netdb.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <type_traits>

#include "base/error.hpp"
#include "base/network_text.hpp"
#include "net/interfaces.hpp"

namespace tutti::core {
namespace {

static_assert(std::has_unique_object_representations_v<Address>);

constexpr IpBytes kLoopback4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
constexpr IpBytes kLoopback6{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

std::vector<Address> look_up_name(const Endpoint& endpoint, std::string_view source) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &first); code != 0)
    fail(code == EAI_NONAME ? TUTTI_INVALID_ARGUMENT : TUTTI_SYSTEM_ERROR,
         "cannot look up the host '{}' from {}: {}; check the name, or give an IP address", endpoint.host,
         source, gai_strerror(code));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const Address address{Address::from_socket_address(entry->ai_addr).ip, endpoint.port};
    if (std::ranges::find(addresses, address) == addresses.end()) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace

Address Address::from_socket_address(const sockaddr* address) {
  Address result;
  if (address->sa_family == AF_INET) {
    sockaddr_in version_4{};
    std::memcpy(&version_4, address, sizeof version_4);
    result = {kLoopback4, ntohs(version_4.sin_port)};
    std::memcpy(&result.ip[kMappedPrefixBytes], &version_4.sin_addr, sizeof version_4.sin_addr);
  } else if (address->sa_family == AF_INET6) {
    sockaddr_in6 version_6{};
    std::memcpy(&version_6, address, sizeof version_6);
    result.port = ntohs(version_6.sin6_port);
    std::memcpy(result.ip.data(), &version_6.sin6_addr, result.ip.size());
  }
  return result;
}

std::optional<Address> Address::from_literal(std::string_view text) {
  const auto bytes = parse_ip(text);
  return bytes ? std::optional(Address{*bytes}) : std::nullopt;
}

Address Address::loopback(int family, std::uint16_t port) {
  return {family == AF_INET6 ? kLoopback6 : kLoopback4, port};
}

int Address::family() const { return is_version_4(ip) ? AF_INET : AF_INET6; }

bool Address::is_loopback() const {
  return is_version_4(ip) ? ip[kMappedPrefixBytes] == kLoopback4[kMappedPrefixBytes] : ip == kLoopback6;
}

socklen_t Address::to_socket_address(sockaddr_storage& storage) const {
  storage = {};
  if (is_version_4(ip)) {
    sockaddr_in version_4{};
    version_4.sin_family = AF_INET;
    version_4.sin_port = htons(port);
    std::memcpy(&version_4.sin_addr, &ip[kMappedPrefixBytes], sizeof version_4.sin_addr);
    std::memcpy(&storage, &version_4, sizeof version_4);
    return sizeof version_4;
  }
  sockaddr_in6 version_6{};
  version_6.sin6_family = AF_INET6;
  version_6.sin6_port = htons(port);
  std::memcpy(&version_6.sin6_addr, ip.data(), ip.size());
  std::memcpy(&storage, &version_6, sizeof version_6);
  return sizeof version_6;
}

std::string Address::describe() const { return Endpoint{describe_ip(ip), port}.describe(); }

std::vector<Address> resolve(std::string_view text, std::string_view source, const Settings& settings) {
  const auto endpoint = parse_endpoint(text);
  if (!endpoint) fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; it must be {}", source, text, kEndpointSyntax);
  if (const auto ip = parse_ip(endpoint->host)) return {Address{*ip, endpoint->port}};
  std::vector<Address> addresses = look_up_name(*endpoint, source);
  const int preferred = settings.family == AF_UNSPEC ? AF_INET : settings.family;
  std::stable_partition(addresses.begin(), addresses.end(),
                        [&](const Address& address) { return address.family() == preferred; });
  return addresses;
}

std::vector<Address> own_addresses(const Settings& settings) {
  return choose_addresses(system_interfaces(), settings);
}

}  // namespace tutti::core
