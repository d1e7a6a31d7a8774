#include "net/ofi/adapters.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "net/local_socket.hpp"

namespace tutti::core::ofi {
namespace {

// An adapter has no room for many more endpoints than this.
constexpr std::uint64_t kMostClaims = 4096;
constexpr std::int64_t kUnknownDistance = 1000;

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

std::string folder_of_node(int node) { return "/sys/devices/system/node/node" + std::to_string(node); }

std::int64_t distance_between(int from, int to) {
  if (from < 0 || to < 0) return kUnknownDistance;
  if (from == to) return 0;
  // The row has a column for each node that exists, and their numbers may have gaps.
  std::size_t column = 0;
  for (int node = 0; node < to; ++node) column += access(folder_of_node(node).c_str(), F_OK) == 0 ? 1 : 0;
  const std::string row = read_text_file(folder_of_node(from) + "/distance");
  const std::vector<std::string_view> distances = split(first_line(row), ' ');
  return column < distances.size() ? parse_integer(distances[column]).value_or(kUnknownDistance)
                                   : kUnknownDistance;
}

}  // namespace

int node_of_device(const std::string& address) {
  const std::string text = read_text_file("/sys/bus/pci/devices/" + address + "/numa_node");
  return static_cast<int>(parse_integer(first_line(text)).value_or(-1));
}

// The k-th endpoint of an adapter holds a socket that is named after both.
AdapterClaim claim_adapter(std::span<const Adapter> adapters, int node) {
  if (adapters.size() == 1) return {};
  std::vector<std::int64_t> distances;
  for (const Adapter& adapter : adapters) distances.push_back(distance_between(node, adapter.node));
  const std::int64_t least = std::ranges::min(distances);
  std::vector<std::size_t> candidates;
  for (std::size_t index = 0; index < adapters.size(); ++index)
    if (distances[index] == least) candidates.push_back(index);

  Descriptor socket = open_local_socket(SOCK_DGRAM);
  shutdown(socket.get(), SHUT_RD);
  for (std::uint64_t count = 0; count < kMostClaims; ++count)
    for (const std::size_t index : candidates)
      if (bind_local(socket, mix(std::hash<std::string>()(adapters[index].name), count)))
        return {index, std::move(socket)};
  return {candidates.front()};
}

}  // namespace tutti::core::ofi
