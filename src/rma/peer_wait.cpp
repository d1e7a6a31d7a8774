#include "rma/peer_wait.hpp"

namespace tutti::core {

Progress PeerWait::stop(bool advanced) {
  if (std::exchange(traffic_, 0) == 0 && !advanced) return Progress::blocked;
  context_.watchdog.check();
  return Progress::advanced;
}

void PeerWait::watch(std::vector<pollfd>& watched) {
  for (const int peer : awaited())
    if (!is_near(peer)) engine_.service.with(peer, [&](const WindowLink& link) { link.watch(watched); });
}

std::optional<std::string> PeerWait::loss_of(int peer, Seconds stalled) {
  if (is_near(peer))
    return context_.membership.is_gone(peer) ? std::optional(context_.membership.fate_with_cause(peer))
                                             : std::nullopt;
  return engine_.service.with(peer, [&](WindowLink& link) {
    link.pump();
    return context_.watchdog.loss_of(peer, link.link(), stalled);
  });
}

void PeerWait::inspect(Seconds stalled) try {
  Watchdog& watchdog = context_.watchdog;
  watchdog.inspect(stalled);
  const Peers peers = awaited();
  std::uint64_t traffic = 0;
  for (const int peer : peers) {
    // What a peer did before it left still counts.
    if (const auto fate = loss_of(peer, stalled); fate && std::ranges::count(awaited(), peer) != 0) {
      watchdog.audit();
      watchdog.report_loss(*fate, describe(), stall_timer_.is_only_posted());
    }
    if (!is_near(peer)) traffic += engine_.service.with(peer, std::mem_fn(&WindowLink::moved));
  }
  if (std::exchange(inspected_traffic_, traffic) != traffic || stalled < quiet_since_) quiet_since_ = stalled;
  if (peers.size() > 0)
    stall_timer_.keep(watchdog, stalled - quiet_since_, std::max(least_timeout_, watchdog.timeout()),
                      [&] { return stall_cause(peers); });
} catch (...) {
  if (stall_timer_.is_only_posted() && current_error().status() == TUTTI_PEER_LOST) throw;
  context_.watchdog.fail_with_current_error();
}

}  // namespace tutti::core
