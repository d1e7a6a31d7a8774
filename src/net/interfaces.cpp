#include "net/interfaces.hpp"

#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <map>
#include <memory>
#include <tuple>

#include "base/error.hpp"
#include "base/network_text.hpp"

namespace tutti::core {
namespace {

constexpr int kAddressBits = 128;

// NCCL's order, best first.
enum class Kind : std::uint8_t { infiniband, meeting_subnet, ordinary, docker, loopback, virtual_bridge };

// Such an address needs a zone, which means nothing on another host.
bool is_link_local(const Address& address) { return address.ip[0] == 0xfe && (address.ip[1] & 0xc0) == 0x80; }

int prefix_bits_of(const sockaddr* netmask) {
  if (netmask == nullptr) return kAddressBits;
  const Address mask = Address::from_socket_address(netmask);
  int bits = kAddressBits;
  for (const std::uint8_t byte : std::span(mask.ip).last(netmask->sa_family == AF_INET ? 4 : 16))
    bits -= 8 - std::popcount(byte);
  return bits;
}

Kind kind_of(const Interface& interface, const std::optional<Address>& meeting) {
  if (interface.name.starts_with("ib")) return Kind::infiniband;
  if (meeting && interface.reaches(*meeting)) return Kind::meeting_subnet;
  if (interface.name.starts_with("docker")) return Kind::docker;
  if (interface.name == "lo") return Kind::loopback;
  return interface.name.starts_with("virbr") ? Kind::virtual_bridge : Kind::ordinary;
}

[[noreturn]] void refuse(std::span<const Interface> interfaces, const Settings& settings, bool by_family) {
  std::vector<std::string> causes;
  if (!settings.interfaces.empty())
    causes.push_back(fmt::format("{}={}", settings.source_of("TUTTI_SOCKET_IFNAME"), settings.interfaces));
  if (by_family)
    causes.push_back(fmt::format("{}={}", settings.source_of("TUTTI_SOCKET_FAMILY"),
                                 settings.family == AF_INET ? "AF_INET" : "AF_INET6"));
  std::map<std::string_view, std::vector<std::string>> by_name;
  for (const Interface& interface : interfaces)
    by_name[interface.name].push_back(describe_ip(interface.address.ip));
  std::vector<std::string> choices;
  choices.reserve(by_name.size());
  for (const auto& [name, addresses] : by_name)
    choices.push_back(fmt::format("{} ({})", name, fmt::join(addresses, ", ")));
  fail(TUTTI_INVALID_ARGUMENT, "no network interface matches {}; {}",
       fmt::format("{}", fmt::join(causes, " with ")),
       choices.empty() ? "none is up" : fmt::format("this host has {}", fmt::join(choices, ", ")));
}

// The loopback interface answers for its whole subnet.
bool is_held_by(const Address& address, const Interface& interface) {
  return address == interface.address || (interface.address.is_loopback() && interface.reaches(address));
}

bool names_interfaces(const Settings& settings) {
  return !settings.interfaces.empty() && !settings.interfaces.starts_with('^');
}

}  // namespace

bool Interface::reaches(const Address& other) const {
  for (int bit = 0; bit < prefix_bits; ++bit)
    if (((other.ip[bit / 8] ^ address.ip[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  return true;
}

std::vector<Interface> system_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) fail_system("list the network interfaces");
    // Some sandboxes forbid the question, and a job on one host must still start there.
    return {};
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    if (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6) continue;
    const Address address = Address::from_socket_address(entry->ifa_addr);
    if (is_link_local(address)) continue;
    interfaces.push_back({entry->ifa_name, address, prefix_bits_of(entry->ifa_netmask),
                          (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  return interfaces;
}

std::vector<Address> choose_addresses(std::span<const Interface> interfaces, const Settings& settings) {
  if (const auto literal = Address::from_literal(settings.interfaces)) {
    if (std::ranges::none_of(interfaces, [&](const Interface& each) { return is_held_by(*literal, each); }))
      refuse(interfaces, settings, false);
    return {*literal};
  }
  if (interfaces.empty() && settings.interfaces.empty()) return {Address::loopback(settings.family)};

  const auto filter = parse_interface_filter(settings.interfaces).value_or(InterfaceFilter{.excludes = true});
  const auto meeting = Address::from_literal(parse_endpoint(settings.meeting).value_or(Endpoint{}).host);
  std::multimap<std::tuple<std::size_t, bool, Kind, bool>, Address> ranked;
  for (const Interface& interface : interfaces) {
    const auto preference = filter.preference_for(interface.name);
    const int family = interface.address.family();
    if (!preference || (settings.family != AF_UNSPEC && settings.family != family)) continue;
    ranked.emplace(
        std::tuple(*preference, !interface.has_carrier, kind_of(interface, meeting), family == AF_INET6),
        interface.address);
  }
  if (ranked.empty()) refuse(interfaces, settings, settings.family != AF_UNSPEC);
  std::vector<Address> addresses;
  addresses.reserve(ranked.size());
  for (const auto& [order, address] : ranked) addresses.push_back(address);
  return addresses;
}

std::vector<Interface> rail_interfaces(std::span<const Interface> interfaces, const Settings& settings) try {
  std::vector<Interface> chosen;
  for (const Address& address : choose_addresses(interfaces, settings)) {
    const auto interface = std::ranges::find(interfaces, address, &Interface::address);
    if (interface == interfaces.end() || !interface->has_carrier || address.is_loopback()) continue;
    if ((names_interfaces(settings) || kind_of(*interface, {}) <= Kind::ordinary) &&
        chosen.size() < kMostInterfaces && std::ranges::count(chosen, interface->name, &Interface::name) == 0)
      chosen.push_back(*interface);
  }
  return chosen;
} catch (const Error&) {
  // They have gone down since the rank chose where to listen.
  return {};
}

std::vector<Address> equivalent_addresses(const Address& own, std::span<const Interface> interfaces,
                                          const Settings& settings) {
  // Another library's variable may name networks that do not reach each other.
  const bool are_named = names_interfaces(settings) && !settings.is_from_alias("TUTTI_SOCKET_IFNAME");
  std::vector<Address> addresses;
  for (const Interface& interface : rail_interfaces(interfaces, settings))
    if (!own.is_loopback() && interface.address.ip != own.ip && (are_named || interface.reaches(own)))
      addresses.push_back(interface.address);
  return addresses;
}

void drop_absent_interfaces(Settings& settings) {
  constexpr std::string_view kInterfaces = "TUTTI_SOCKET_IFNAME";
  constexpr std::string_view kFamily = "TUTTI_SOCKET_FAMILY";
  if (!settings.is_from_alias(kInterfaces) && !settings.is_from_alias(kFamily)) return;
  const std::vector<Interface> interfaces = system_interfaces();
  const auto drop_until_one_matches = [&](std::string_view setting, bool minds_family) {
    while (settings.is_from_alias(setting)) {
      Settings trial = settings;
      if (!minds_family) trial.family = AF_UNSPEC;
      try {
        choose_addresses(interfaces, trial);
        return;
      } catch (const Error& error) {
        pass_over_alias(settings, setting, error.what());
      }
    }
  };
  drop_until_one_matches(kInterfaces, settings.family != AF_UNSPEC && !settings.is_from_alias(kFamily));
  drop_until_one_matches(kFamily, true);
}

}  // namespace tutti::core
