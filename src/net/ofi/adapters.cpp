#include "net/ofi/adapters.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "base/numbers.hpp"
#include "net/local_socket.hpp"

namespace tutti::core::ofi {
namespace {

// An adapter has no room for many more endpoints than this.
constexpr std::uint64_t kMostClaims = 4096;

}  // namespace

// The k-th endpoint of an adapter holds a socket that is named after both.
AdapterClaim claim_adapter(std::span<const Adapter> adapters, int node) {
  if (adapters.size() == 1) return {};
  const auto is_near = [&](const Adapter& adapter) { return node >= 0 && adapter.node == node; };
  const bool has_near = std::ranges::any_of(adapters, is_near);
  std::vector<std::size_t> candidates;
  for (std::size_t index = 0; index < adapters.size(); ++index)
    if (!has_near || is_near(adapters[index])) candidates.push_back(index);

  Descriptor socket = open_local_socket(SOCK_DGRAM);
  shutdown(socket.get(), SHUT_RD);
  for (std::uint64_t count = 0; count < kMostClaims; ++count)
    for (const std::size_t index : candidates)
      if (bind_local(socket, mix(std::hash<std::string>()(adapters[index].name), count)))
        return {index, std::move(socket)};
  return {candidates.front()};
}

}  // namespace tutti::core::ofi
