#include "net/routes.hpp"

#include <algorithm>

namespace tutti::core {

bool is_of_this_host(const Address& address, std::span<const Interface> own) {
  return address.is_loopback() ||
         std::ranges::any_of(own, [&](const Interface& each) { return each.address.ip == address.ip; });
}

std::vector<RailRoute> routes_to(const Address& main, std::span<const Address> offered,
                                 std::span<const Interface> own) {
  std::vector<RailRoute> routes{{main}};
  if (is_of_this_host(main, own)) return routes;
  std::vector<Interface> unused(own.begin(), own.end());
  const auto take_interface_for = [&](const Address& address) -> std::optional<Interface> {
    const auto found =
        std::ranges::find_if(unused, [&](const Interface& each) { return each.reaches(address); });
    if (found == unused.end()) return std::nullopt;
    Interface taken = std::move(*found);
    unused.erase(found);
    return taken;
  };
  take_interface_for(main);
  for (const Address& address : offered) {
    // Private bridges often have the same address on every host.
    if (address.port == 0 || address.ip == main.ip || is_of_this_host(address, own)) continue;
    if (routes.size() == kMostInterfaces) break;
    if (auto from = take_interface_for(address)) routes.push_back({address, std::move(from)});
  }
  return routes;
}

}  // namespace tutti::core
