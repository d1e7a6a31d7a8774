#include "runtime/message_call.hpp"

#include <algorithm>
#include <utility>

namespace tutti::core {

MessageCall::MessageCall(Communicator& comm, const MessageArguments& arguments)
    : Call(comm),
      message_{arguments.outgoing,
               static_cast<std::byte*>(const_cast<void*>(arguments.data)),
               bytes_of(arguments.count, element_size(arguments.type)),
               arguments.type,
               arguments.peer,
               arguments.tag},
      seen_(message_),
      sender_(arguments.sender) {
  const int lowest_peer = arguments.outgoing ? 0 : TUTTI_ANY_SOURCE;
  if (arguments.peer < lowest_peer || arguments.peer >= comm.topology.ranks())
    fail(TUTTI_INVALID_ARGUMENT, "the peer is {}; it must be 0 to {}{}", arguments.peer,
         comm.topology.ranks() - 1, arguments.outgoing ? "" : ", or TUTTI_ANY_SOURCE");
  if (arguments.tag < 0)
    fail(TUTTI_INVALID_ARGUMENT, "the tag is {}; it must not be negative", arguments.tag);
  if (arguments.data == nullptr && arguments.count != 0)
    fail(TUTTI_INVALID_ARGUMENT, "the buffer is NULL but must hold {} bytes", message_.bytes);
}

MessageCall::~MessageCall() {
  if (seen_.state != Message::State::done) comm_.mailbox.withdraw(message_);
}

Progress MessageCall::progress() {
  if (!posted_) comm_.health.check();
  try {
    // Stopping here lets a group post all its messages before any of them moves.
    if (!posted_) {
      // A short send never waits, so nothing else would tell it that its peer has died.
      if (seen_.outgoing && comm_.health.is_due()) comm_.membership.patrol();
      if (seen_.outgoing && comm_.membership.is_gone(seen_.peer))
        report_loss(comm_.membership.fate(seen_.peer));
      posted_ = comm_.mailbox.post(message_);
      if (posted_) comm_.calls.record(seen_.call());
      return posted_ ? Progress::advanced : Progress::blocked;
    }
    const Message before = std::exchange(seen_, comm_.mailbox.pump(message_));
    if (seen_.state == Message::State::done) {
      if (sender_ != nullptr) *sender_ = seen_.peer;
      return Progress::done;
    }
    if (seen_.state == before.state && seen_.moved == before.moved) return Progress::blocked;
    comm_.health.check();
    return Progress::advanced;
  } catch (...) {
    comm_.health.fail(current_error());
  }
}

std::optional<std::string> MessageCall::loss_of(int peer, Seconds stalled) const {
  if (comm_.mailbox.uses_network(peer))
    return comm_.mailbox.visit_link(
        peer, [&](const Link& link) { return comm_.health.loss_of(peer, link, stalled); });
  return comm_.membership.is_gone(peer) ? std::optional(comm_.membership.fate(peer)) : std::nullopt;
}

// For a receive from any source, a rank that left in good order matters only if it was the last.
std::optional<std::string> MessageCall::loss(Seconds stalled) const {
  if (seen_.peer != TUTTI_ANY_SOURCE) return loss_of(seen_.peer, stalled);
  std::optional<std::string> departed;
  bool anyone_left = false;
  for (int peer = 0; peer < comm_.topology.ranks(); ++peer) {
    if (peer == comm_.rank) continue;
    departed = comm_.membership.is_gone(peer) ? loss_of(peer, stalled) : std::nullopt;
    if (departed && comm_.membership.has_failed(peer)) return departed;
    anyone_left |= !departed;
  }
  return anyone_left ? std::nullopt : departed;
}

Holdup MessageCall::holdup() const {
  if (!posted_)
    return {describe(),
            {},
            "the stream of an earlier message with this peer and tag has not reached that message"};
  std::vector<int> suspects;
  for (int peer = 0; peer < comm_.topology.ranks(); ++peer)
    if (peer == seen_.peer ||
        (seen_.peer == TUTTI_ANY_SOURCE && peer != comm_.rank && !comm_.membership.is_gone(peer)))
      suspects.push_back(peer);
  if (suspects.empty()) return {describe(), {}, "no other rank is left to send"};
  return {describe(), suspects,
          seen_.state == Message::State::matched ? "stopped in the middle of the message"
                                                 : "made no matching call"};
}

void MessageCall::report_loss(const std::string& fate) {
  comm_.health.report_loss(fate, describe(), !seen_.outgoing && vigil_.is_only_posted());
}

void MessageCall::inspect(Seconds stalled) {
  Health& health = comm_.health;
  // Until it is posted, its message may be lying in wait.
  const auto lost = posted_ ? loss(stalled) : std::nullopt;
  // What the peer wrote before it left still counts.
  if (progress() != Progress::blocked) return;
  health.inspect(stalled);
  if (lost) report_loss(*lost);
  vigil_.keep(health, stalled, std::max(least_timeout_, health.timeout()), [&] { return holdup(); });
}

}  // namespace tutti::core
