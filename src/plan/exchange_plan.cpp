#include "plan/exchange_plan.hpp"

#include <fmt/core.h>

#include <array>

namespace tutti::core {

std::string ExchangeStep::describe() const {
  constexpr std::array kWords{"acquire from", "write on", "forward to", "post to",
                              "drain to",     "wait for", "read on",    "release to"};
  return fmt::format("{} rank {}", kWords[static_cast<std::size_t>(action)], peer);
}

ExchangePlan plan_exchange(const Topology& topology, int rank) {
  using enum ExchangeStep::Action;
  ExchangePlan plan;
  plan.send = {{write, rank}, {post, rank}};
  std::vector<int> distant;
  // Each rank begins with another peer, so that no link is the first of all.
  for (int distance = 1; distance < topology.ranks(); ++distance) {
    const int peer = (rank + distance) % topology.ranks();
    plan.claim.push_back({acquire, peer, plan.depth});
    plan.receive.push_back({wait, peer});
    if (!topology.near(rank, peer)) distant.push_back(peer);
  }
  plan.receive.insert(plan.receive.end(), {{read, rank}, {release, rank}});
  for (const int peer : distant) {
    plan.send.insert(plan.send.end(), {{forward, peer}, {post, peer}});
    plan.receive.push_back({release, peer});
  }
  for (const int peer : distant) plan.send.push_back({drain, peer});
  return plan;
}

}  // namespace tutti::core
