#include "plan/traffic.hpp"

#include <algorithm>

namespace tutti::core {

Tally::Tally(const Topology& topology, Route route, int phases, int widening)
    : topology_(topology), phases_(phases), widening_(widening) {
  traffic_.hops = route == Route::window ? 1 : 0;
}

void Tally::begin(int rank, int ranks, bool is_sample) {
  end_rank();
  rank_ = rank;
  host_ = is_sample ? rank : topology_.cluster.host_of(rank);
  traffic_.by_rank.push_back({ranks});
}

void Tally::end_rank() {
  if (messages_.empty()) return;
  std::ranges::stable_sort(messages_);
  work().messages = static_cast<int>(std::ranges::unique(messages_).begin() - messages_.begin());
  messages_.clear();
}

void Tally::stage(Load load, Lines lines) {
  (lines == Lines::foreign ? work().pushed : work().reclaimed) += pieces(load);
  if (lines == Lines::written_back) work().written_back += pieces(load);
}

void Tally::use_network(const Passage& passage, int direction) {
  messages_.push_back((std::int64_t{passage.phase} * 2 + direction) * topology_.ranks() + passage.peer);
  work().networked += pieces(passage.load);
  traffic_.sends_partial_sums |= passage.load.is_partial;
  const bool leaves_host = topology_.cluster.host_of(rank_) != topology_.cluster.host_of(passage.peer);
  wires_[{passage.phase, host_, direction}] += leaves_host ? pieces(passage.load) * passage.crowd : 0;
}

void Tally::send(const Passage& passage) {
  if (!topology_.near(rank_, passage.peer)) return use_network(passage, 0);
  if (passage.is_pushed && topology_.cluster.crosses(DomainKind::node, rank_, passage.peer))
    work().pushed_across_nodes += pieces(passage.load);
}

void Tally::receive(const Passage& passage) {
  if (!topology_.near(rank_, passage.peer)) return use_network(passage, 1);
  const Cluster& cluster = topology_.cluster;
  const int count = pieces(passage.load);
  work().pulled += count;
  if (topology_.networked()) pulled_[{passage.phase, rank_}] += passage.load.blocks;
  if (cluster.crosses(DomainKind::socket, rank_, passage.peer))
    across_sockets_[host_] += count * passage.crowd;
  if (cluster.crosses(DomainKind::node, rank_, passage.peer)) {
    across_nodes_[host_] += count * passage.crowd;
    if (!passage.is_pushed) work().pulled_across_nodes += count;
  } else if (cluster.share_one_of_several(DomainKind::cache, rank_, passage.peer)) {
    work().pulled_within_cache += count;
  }
}

Traffic Tally::finish() && {
  end_rank();
  for (const auto& [key, count] : wires_) exchanges_[key[0]].wire = std::max(exchanges_[key[0]].wire, count);
  for (const auto& [key, count] : pulled_)
    if (const auto exchange = exchanges_.find(key.first); exchange != exchanges_.end())
      exchange->second.overlapping = std::max(exchange->second.overlapping, count);
  for (const auto& [phase, exchange] : exchanges_) traffic_.exchanges.push_back(exchange);
  for (const auto& [host, count] : across_nodes_)
    traffic_.across_nodes = std::max(traffic_.across_nodes, count);
  for (const auto& [host, count] : across_sockets_)
    traffic_.across_sockets = std::max(traffic_.across_sockets, count);
  traffic_.hops += phases_ - static_cast<int>(exchanges_.size());
  return std::move(traffic_);
}

}  // namespace tutti::core
