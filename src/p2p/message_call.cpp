#include "p2p/message_call.hpp"

#include <algorithm>

namespace tutti::core {

MessageCall::MessageCall(Engine& engine, const MessageArguments& arguments)
    : Call(engine.context),
      matcher_(engine.matcher),
      seen_{.bytes = bytes_of(arguments.count, element_size(arguments.type)),
            .type = arguments.type,
            .peer = arguments.peer,
            .tag = arguments.tag,
            .outgoing = arguments.outgoing},
      message_(seen_, static_cast<std::byte*>(const_cast<void*>(arguments.data))),
      sender_(arguments.sender) {
  const int lowest_peer = arguments.outgoing ? 0 : TUTTI_ANY_SOURCE;
  if (arguments.peer < lowest_peer || arguments.peer >= context_.topology.ranks())
    fail(TUTTI_INVALID_ARGUMENT, "the peer is {}; it must be 0 to {}{}", arguments.peer,
         context_.topology.ranks() - 1, arguments.outgoing ? "" : ", or TUTTI_ANY_SOURCE");
  if (arguments.tag < 0)
    fail(TUTTI_INVALID_ARGUMENT, "the tag is {}; it must not be negative", arguments.tag);
  if (arguments.data == nullptr && arguments.count != 0)
    fail(TUTTI_INVALID_ARGUMENT, "the buffer is NULL but must hold {} bytes", message_.bytes);
}

MessageCall::~MessageCall() {
  if (seen_.state != Message::State::done) matcher_.withdraw(message_);
}

// A posted message moves all that share its peer. Any other waits for those with its peer, tag and direction.
Line MessageCall::line() const {
  const std::int64_t peer = seen_.peer - TUTTI_ANY_SOURCE;
  if (posted_) return {&matcher_, peer};
  return {&matcher_, ~(peer << 32 | std::int64_t{seen_.tag} << 1 | (seen_.outgoing ? 1 : 0))};
}

Progress MessageCall::progress() {
  if (!posted_) context_.watchdog.check();
  Look* const look = find_look();
  try {
    // Stopping here lets a group post all its messages before any of them moves.
    if (!posted_) {
      // A short send never waits, so nothing else would tell it that its peer has died.
      if (seen_.outgoing && context_.watchdog.is_due()) context_.membership.probe_peers();
      if (seen_.outgoing && context_.membership.is_gone(seen_.peer))
        report_loss(context_.membership.fate(seen_.peer));
      posted_ = matcher_.post(message_);
      if (posted_)
        context_.calls.record(seen_.call());
      else if (look != nullptr)
        look->stand_in(line());
      return posted_ ? Progress::advanced : Progress::blocked;
    }
    const bool has_moved = matcher_.pump(message_, seen_, look);
    if (seen_.state == Message::State::done) {
      if (sender_ != nullptr) *sender_ = seen_.peer;
      return Progress::done;
    }
    if (look != nullptr) look->stand_in(line());
    if (!has_moved) return Progress::blocked;
    context_.watchdog.check();
    return Progress::advanced;
  } catch (...) {
    context_.watchdog.fail_with_current_error();
  }
}

std::optional<std::string> MessageCall::loss_of(int peer, Seconds stalled) const {
  if (matcher_.uses_network(peer))
    return matcher_.visit_link(
        peer, [&](const Link& link) { return context_.watchdog.loss_of(peer, link, stalled); });
  return context_.membership.is_gone(peer) ? std::optional(context_.membership.fate(peer)) : std::nullopt;
}

// For a receive from any source, a rank that left in good order matters only if it was the last.
std::optional<std::string> MessageCall::loss(Seconds stalled) const {
  if (seen_.peer != TUTTI_ANY_SOURCE) return loss_of(seen_.peer, stalled);
  std::optional<std::string> departed;
  bool anyone_remains = false;
  for (int peer = 0; peer < context_.topology.ranks(); ++peer) {
    if (peer == context_.rank) continue;
    departed = context_.membership.is_gone(peer) ? loss_of(peer, stalled) : std::nullopt;
    if (departed && context_.membership.has_failed(peer)) return departed;
    anyone_remains |= !departed;
  }
  return anyone_remains ? std::nullopt : departed;
}

StallCause MessageCall::stall_cause() const {
  if (!posted_)
    return {describe(),
            {},
            "the stream of an earlier message with this peer and tag has not reached that message"};
  std::vector<int> suspects;
  for (int peer = 0; peer < context_.topology.ranks(); ++peer)
    if (peer == seen_.peer ||
        (seen_.peer == TUTTI_ANY_SOURCE && peer != context_.rank && !context_.membership.is_gone(peer)))
      suspects.push_back(peer);
  if (suspects.empty()) return {describe(), {}, "no other rank is left to send"};
  return {describe(), suspects,
          seen_.state == Message::State::matched ? "stopped in the middle of the message"
                                                 : "made no matching call"};
}

void MessageCall::report_loss(const std::string& fate) {
  context_.watchdog.report_loss(fate, describe(), !seen_.outgoing && stall_timer_.is_only_posted());
}

void MessageCall::inspect(Seconds stalled) {
  Watchdog& watchdog = context_.watchdog;
  // Until it is posted, its message may have arrived unseen.
  const auto lost = posted_ ? loss(stalled) : std::nullopt;
  // What the peer wrote before it left still counts.
  if (progress() != Progress::blocked) return;
  watchdog.inspect(stalled);
  if (lost) report_loss(*lost);
  stall_timer_.keep(watchdog, stalled, std::max(least_timeout_, watchdog.timeout()),
                    [&] { return stall_cause(); });
}

}  // namespace tutti::core
