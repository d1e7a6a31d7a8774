#include "rma/peer_wait.hpp"

namespace tutti::core {

Progress PeerWait::stop(bool advanced) {
  if (std::exchange(traffic_, 0) == 0 && !advanced) return Progress::blocked;
  context_.health.check();
  return Progress::advanced;
}

void PeerWait::watch(std::vector<pollfd>& watched) {
  for (const int peer : awaited())
    if (!is_near(peer)) engine_.portal.with(peer, [&](const WindowLink& link) { link.watch(watched); });
}

std::optional<std::string> PeerWait::loss_of(int peer, Seconds stalled) {
  if (is_near(peer))
    return context_.membership.is_gone(peer) ? std::optional(context_.membership.fate_with_cause(peer))
                                             : std::nullopt;
  return engine_.portal.with(peer, [&](WindowLink& link) {
    link.pump();
    return context_.health.loss_of(peer, link.link(), stalled);
  });
}

void PeerWait::inspect(Seconds stalled) try {
  Health& health = context_.health;
  health.inspect(stalled);
  const Peers peers = awaited();
  std::uint64_t traffic = 0;
  for (const int peer : peers) {
    // What a peer did before it left still counts.
    if (const auto fate = loss_of(peer, stalled); fate && std::ranges::count(awaited(), peer) != 0) {
      health.audit();
      context_.health.report_loss(*fate, describe(), vigil_.is_only_posted());
    }
    if (!is_near(peer)) traffic += engine_.portal.with(peer, std::mem_fn(&WindowLink::moved));
  }
  if (std::exchange(inspected_traffic_, traffic) != traffic || stalled < quiet_since_) quiet_since_ = stalled;
  if (peers.size() > 0)
    vigil_.keep(health, stalled - quiet_since_, std::max(least_timeout_, health.timeout()),
                [&] { return holdup(peers); });
} catch (...) {
  if (vigil_.is_only_posted() && current_error().status() == TUTTI_PEER_LOST) throw;
  context_.health.fail(current_error());
}

}  // namespace tutti::core
