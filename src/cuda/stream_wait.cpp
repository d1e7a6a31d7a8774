#include "cuda/stream_wait.hpp"

namespace tutti::core::cuda {
namespace {

// Asking the driver takes a lock that the program's launches need too.
constexpr Seconds kSuspiciousStall{0.1};

}  // namespace

void StreamWait::note_need(int peer, std::uint64_t stamp) {
  const auto known = std::ranges::find(needs_, peer, &Need::peer);
  (known != needs_.end() ? *known : needs_.emplace_back()) = {peer, stamp};
}

void StreamWait::inspect(Seconds stalled) {
  // Once the peers have done their part, a failure of their next call is not this one's.
  if (stalled <= kSuspiciousStall && *awaited().begin() == context_.rank) return;
  try {
    if (stalled > kSuspiciousStall) gpu_.watch_for_faults();
  } catch (...) {
    context_.watchdog.fail_with_current_error();
  }
  PeerWait::inspect(stalled);
}

StreamWait::Peers StreamWait::awaited() {
  Peers ranks;
  for (const auto [peer, stamp] : needs_)
    if (flags_->stamp_of(peer) < stamp) ranks.push_back(peer);
  if (ranks.size() == 0) ranks.push_back(context_.rank);
  return ranks;
}

// A stream writes its word as it enters a call, so those that have not come that far have the lowest.
StallCause StreamWait::stall_cause(std::span<const int> /*peers*/) {
  std::vector<int> last;
  std::uint64_t lowest = own_stamp();
  for (int rank = 0; has_flags() && rank < context_.topology.ranks(); ++rank) {
    const std::uint64_t stamp = flags_->stamp_of(rank);
    if (stamp < lowest) last.clear();
    if (stamp < lowest || (stamp == lowest && !last.empty())) last.push_back(rank);
    lowest = std::min(lowest, stamp);
  }
  if (last.empty()) return {describe(), {}, "its own CUDA stream is held up by earlier work"};
  return {describe(), last, "made the call, but on a CUDA stream that is held up by earlier work", true,
          true};
}

}  // namespace tutti::core::cuda
