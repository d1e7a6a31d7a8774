#include "bootstrap/rank_table.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <span>

#include "base/json_file.hpp"
#include "base/network_text.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "net/secret.hpp"

namespace tutti::core {
namespace {

constexpr int kMaxNetworkLayers = 8;
// Every rank holds a copy of its labels.
constexpr std::size_t kMaxLabelBytes = 256;

// Collects ranks in any order.
class Listing {
 public:
  int size() const { return static_cast<int>(entries_.size()); }

  void add(int rank, const JsonValue& where, TableRank place) {
    if (rank >= kMaxRanks) where.refuse(fmt::format("gives rank {}; the limit is {} ranks", rank, kMaxRanks));
    const auto [entry, is_new] = entries_.emplace(rank, Entry{where, std::move(place)});
    if (!is_new)
      where.refuse(fmt::format("gives rank {}, as does {}; each rank must appear once", rank,
                               entry->second.where.path()));
  }

  std::vector<TableRank> in_rank_order(const JsonValue& list) const {
    if (entries_.empty()) list.refuse("holds no ranks");
    std::vector<TableRank> ranks;
    for (const auto& [rank, entry] : entries_) {
      if (rank != std::ssize(ranks))
        entry.where.refuse(fmt::format("gives rank {}, but rank {} is missing; the {} ranks must be 0 to {}",
                                       rank, ranks.size(), size(), size() - 1));
      ranks.push_back(entry.place);
    }
    return ranks;
  }

 private:
  struct Entry {
    JsonValue where;
    TableRank place;
  };

  std::map<int, Entry> entries_;
};

int whole_number(const JsonValue& value) { return value.integer(0, INT_MAX); }

std::string label(const JsonValue& value) {
  std::string text = value.text();
  if (text.size() > kMaxLabelBytes) value.refuse_value(fmt::format("the limit is {} bytes", kMaxLabelBytes));
  return text;
}

// The entries of a list, whose length the table may also state.
std::vector<JsonValue> counted_list(const JsonValue& parent, std::string_view list_key,
                                    std::string_view count_key) {
  const JsonValue list = parent.at(list_key);
  std::vector<JsonValue> entries = list.elements(kMaxRanks);
  if (const auto count = parent.find(count_key); count && whole_number(*count) != std::ssize(entries))
    count->refuse_value(fmt::format("it must be {}, the length of {}", entries.size(), list.path()));
  return entries;
}

// Real tables put "reserve", "0.0.0.0" or a masked address where they have none.
bool is_host_address(std::string_view text) {
  const auto ip = parse_ip(text);
  return ip && ip != parse_ip("0.0.0.0") && ip != parse_ip("::");
}

TableRank on_server(const JsonValue& entry, std::string server) {
  const auto stated = entry.find("host_ip");
  std::string ip = stated ? stated->text() : "";
  if (!is_host_address(ip)) ip = is_host_address(server) ? server : "";
  return {.server = std::move(server), .host_ip = std::move(ip)};
}

TableRank on_device(const JsonValue& entry, TableRank place) {
  if (const auto device = entry.find("device_id")) whole_number(*device);
  if (const auto port = entry.find("host_port")) place.host_port = port->integer(1, kLastPort);
  return place;
}

// By server id.
using Servers = std::map<std::string, JsonValue>;

void assign_pods(const JsonValue& list, const Servers& servers, std::span<TableRank> ranks) {
  std::map<std::string, std::string> paths_of_pods;
  std::map<std::string, std::string> pods_of_servers;
  for (const JsonValue& pod : list.elements(kMaxRanks)) {
    const JsonValue pod_id = pod.at("super_pod_id");
    if (const auto [first, is_new] = paths_of_pods.emplace(label(pod_id), pod_id.path()); !is_new)
      pod_id.refuse_value(fmt::format("so is {}, and each pod needs its own id", first->second));
    for (const JsonValue& server : pod.at("server_list").elements(kMaxRanks)) {
      const JsonValue id = server.at("server_id");
      if (!servers.contains(id.text())) id.refuse_value("it must name a server in $.server_list");
      if (const auto [first, is_new] = pods_of_servers.emplace(id.text(), pod_id.text()); !is_new)
        id.refuse_value(fmt::format("that server is already in pod '{}'", first->second));
    }
  }
  if (paths_of_pods.empty()) return;
  for (TableRank& rank : ranks) {
    if (!pods_of_servers.contains(rank.server))
      servers.at(rank.server).refuse_value("add that server to a pod in $.super_pod_list");
    rank.pod = pods_of_servers.at(rank.server);
  }
}

std::vector<TableRank> read_version_1(const JsonValue& root) {
  Listing listing;
  Servers servers;
  for (const JsonValue& server : counted_list(root, "server_list", "server_count")) {
    const JsonValue id = server.at("server_id");
    if (const auto [first, is_new] = servers.emplace(label(id), id); !is_new)
      id.refuse_value(fmt::format("so is {}, and each server needs its own id", first->second.path()));
    const TableRank place = on_server(server, id.text());
    for (const JsonValue& device : server.at("device").elements(kMaxRanks)) {
      const JsonValue rank = device.at("rank_id");
      listing.add(whole_number(rank), rank, on_device(device, place));
    }
  }
  std::vector<TableRank> ranks = listing.in_rank_order(root.at("server_list"));
  if (const auto pods = root.find("super_pod_list")) assign_pods(*pods, servers, ranks);
  return ranks;
}

// The ids of the networks that a rank is in, innermost first.
std::array<std::string, kMaxNetworkLayers> networks_of(const JsonValue& entry) {
  std::array<std::string, kMaxNetworkLayers> networks;
  for (const JsonValue& level : entry.at("level_list").elements(kMaxNetworkLayers)) {
    const JsonValue layer = level.at("net_layer");
    std::string& network = networks[layer.integer(0, kMaxNetworkLayers - 1)];
    if (!network.empty()) layer.refuse_value("each layer may appear once for a rank");
    network = label(level.at("net_instance_id"));
  }
  if (networks[0].empty()) entry.at("level_list").refuse("lacks net_layer 0, which names the rank's server");
  return networks;
}

std::vector<TableRank> read_version_2(const JsonValue& root) {
  Listing listing;
  std::map<std::string, std::string> pods_of_servers;
  for (const JsonValue& entry : counted_list(root, "rank_list", "rank_count")) {
    const auto networks = networks_of(entry);
    TableRank place = on_device(entry, on_server(entry, networks[0]));
    // A server's devices may be in different networks, but a host is in one pod.
    place.pod = pods_of_servers.emplace(place.server, networks[1]).first->second;
    const JsonValue rank = entry.at("rank_id");
    listing.add(whole_number(rank), rank, std::move(place));
  }
  return listing.in_rank_order(root.at("rank_list"));
}

// An instance's devices take consecutive ranks: from its rank_id, or else in the order of the file.
std::vector<TableRank> read_legacy(const JsonValue& root) {
  Listing listing;
  for (const JsonValue& group : counted_list(root, "group_list", "group_count")) {
    for (const JsonValue& instance : counted_list(group, "instance_list", "instance_count")) {
      const TableRank place = on_server(instance, label(instance.at("server_id")));
      const auto first = instance.find("rank_id");
      int rank = first ? first->integer(0, kMaxRanks - 1) : listing.size();
      for (const JsonValue& device : instance.at("devices").elements(kMaxRanks))
        listing.add(rank++, first.value_or(device), on_device(device, place));
    }
  }
  return listing.in_rank_order(root.at("group_list"));
}

std::vector<TableRank> read_ranks(const JsonValue& root) {
  if (const auto status = root.find("status"); status && lower_case(status->text()) != "completed")
    status->refuse_value(R"(start the job once the scheduler has made it "completed")");
  if (const auto version = root.find("version")) {
    const double number = parse_real(version->text()).value_or(0);
    if (number == 1.0 || number == 1.2) return read_version_1(root);
    if (number == 2.0) return read_version_2(root);
    version->refuse_value("it must be 1.0, 1.2 or 2.0, or absent for the legacy form");
  }
  if (root.find("group_list")) return read_legacy(root);
  if (root.find("server_list")) return read_version_1(root);
  if (root.find("rank_list")) return read_version_2(root);
  root.refuse("has no server_list, rank_list or group_list, so the file is not a rank table");
}

}  // namespace

bool RankTable::spans_servers() const {
  return std::ranges::any_of(ranks,
                             [&](const TableRank& rank) { return rank.server != ranks.front().server; });
}

RankTable read_rank_table(const std::string& file, std::string_view source) {
  const JsonValue root = JsonValue::read_file(file, fmt::format("{} '{}'", source, file));
  RankTable table{read_ranks(root)};
  const std::string contents = root.canonical_text();
  table.hash = keyed_hash({}, std::as_bytes(std::span(contents)));
  return table;
}

}  // namespace tutti::core
