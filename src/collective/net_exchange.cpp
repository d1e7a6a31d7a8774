#include "collective/net_exchange.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kShortestPaddedMessage = 4 * kKiB;
// A short message costs the kernel as much as several kilobytes. So once a sender has sent this many in a
// row, and heard nothing, it lets those that its peer is not ready for travel together. A rank starts the
// sends of a phase before its receives, so the reader never counts a shorter run than the writer.
constexpr int kRunToCoalesce = 4;
constexpr std::size_t kLongestCoalescedMessage = 16 * kKiB;

}  // namespace

void NetExchange::end_run(Flow& flow) {
  if (std::exchange(flow.run, 0) >= kRunToCoalesce && flow.direction == Direction::out)
    flow.link->coalesce_writes(false);
}

void NetExchange::note_run(Flow& target, std::size_t bytes) {
  const bool is_outgoing = target.direction == Direction::out;
  end_run(flow(is_outgoing ? Direction::in : Direction::out, target.peer));
  if (bytes > kLongestCoalescedMessage) return end_run(target);
  if (target.run >= kRunToCoalesce) return;
  ++target.run;
  if (target.run == kRunToCoalesce && is_outgoing) target.link->coalesce_writes(true);
}

void NetExchange::start(Direction direction, int peer, std::uint64_t digest, bool omits_empty) {
  Flow& target = flow(direction, peer);
  if (!std::exchange(target.is_used, true)) used_.push_back(&target);
  if (omits_empty && target.frames.next_body_bytes() == 0) {
    ++target.omitted;
    return;
  }
  if (target.link == nullptr) {
    target.link = &network_->transport().link(peer, Lane::collectives);
    target.peer = peer;
    target.direction = direction;
  }
  const Header header{digest, target.frames.next_body_bytes()};
  note_run(target, header.bytes);
  if (header.bytes >= kShortestPaddedMessage)
    target.frames.pad(padding_[static_cast<std::size_t>(direction)]);
  const bool was_busy = !target.frames.empty();
  target.frames.push(header);
  if (direction == Direction::out) target.frames.write_to(*target.link);
  if (!was_busy && !target.frames.empty()) busy_.push_back(&target);
  if (was_busy && target.frames.empty()) std::erase(busy_, &target);
}

void NetExchange::end_round() {
  for (Flow* flow : used_) {
    flow->is_used = false;
    flow->omitted = 0;
    flow->frames.reset_moved_frames();
  }
  used_.clear();
}

bool NetExchange::pump() {
  bool advanced = false;
  for (Flow* flow : busy_) {
    const std::uint64_t before = flow->frames.moved_bytes();
    if (flow->direction == Direction::out)
      flow->frames.write_to(*flow->link);
    else if (!flow->frames.read_from(*flow->link))
      throw Disagreement{flow->peer};
    const bool has_moved = flow->frames.moved_bytes() != before;
    advanced |= has_moved;
    if (flow->direction == Direction::in && std::exchange(flow->owes_acknowledgement, has_moved) &&
        !has_moved && flow->run == kRunToCoalesce)
      flow->link->acknowledge_now();
  }
  if (advanced) std::erase_if(busy_, [](const Flow* flow) { return flow->frames.empty(); });
  return advanced;
}

void NetExchange::watch(std::vector<pollfd>& watched) const {
  for (const Flow* flow : busy_)
    flow->link->watch(watched, flow->direction == Direction::out ? POLLOUT : POLLIN);
}

}  // namespace tutti::core
