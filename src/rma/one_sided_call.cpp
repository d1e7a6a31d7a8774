#include "rma/one_sided_call.hpp"

#include <cstring>

namespace tutti::core {

OneSidedCall::OneSidedCall(Engine& engine, const OneSidedArguments& arguments)
    : PeerWait(engine, arguments.kind == Kind::wait_signal ? StallTimer::Deadline::while_awaited
                                                           : StallTimer::Deadline::always),
      call_(arguments) {
  require_range("the peer", call_.peer, 0, context_.topology.ranks() - 1);
  require_range("the signal", call_.signal, 0, TUTTI_SIGNALS - 1);
  const std::size_t element = element_size(call_.type);
  const std::size_t bytes = bytes_of(call_.count, element);
  if (call_.kind == Kind::signal || call_.kind == Kind::wait_signal) return;

  window_ = engine_.windows.find(call_.window);
  engine_.order_by_peer[call_.peer].is_used.store(true, std::memory_order_relaxed);
  data_ = {static_cast<std::byte*>(const_cast<void*>(call_.data)), bytes};
  address_ = {window_->id, bytes_of(call_.offset, element)};
  if (address_.offset + bytes > window_->bytes)
    fail(TUTTI_INVALID_ARGUMENT,
         "{} elements at offset {} reach past the window, which holds {} of this type", call_.count,
         call_.offset, window_->bytes / element);
  if (call_.data == nullptr && bytes != 0)
    fail(TUTTI_INVALID_ARGUMENT, "the buffer is NULL but must hold {} bytes", bytes);
}

void OneSidedCall::enlist() noexcept {
  if (call_.kind != Kind::wait_signal) return ticket_.take(sequencer());
  Counter& claimed = engine_.service.claimed_signals(call_.peer)[call_.signal];
  goal_ = claimed.fetch_add(call_.count, std::memory_order_relaxed) + call_.count;
}

std::uint64_t OneSidedCall::signals_received() const {
  return engine_.service.signals_from(call_.peer)[call_.signal].load(std::memory_order_acquire);
}

bool OneSidedCall::is_complete(const WindowLink* link) const {
  return signals_received() >= goal_ && (link == nullptr || link->has_passed(mark_));
}

void OneSidedCall::move_directly() const {
  if (!data_.empty()) {
    std::byte* const theirs = window_->views[call_.peer].base + address_.offset;
    const bool gets = call_.kind == Kind::get;
    const auto move = [&](std::size_t first, std::size_t bytes, int /*thread*/) {
      std::memmove((gets ? data_.data() : theirs) + first, (gets ? theirs : data_.data()) + first, bytes);
    };
    ThreadPool* const pool = context_.resources.thread_pool.get();
    const bool overlaps =
        std::less()(theirs, data_.data() + data_.size()) && std::less()(data_.data(), theirs + data_.size());
    if (pool != nullptr && data_.size() >= kShortestSharedCall && !overlaps)
      pool->split(data_.size(), kPage, move);
    else
      move(0, data_.size(), 0);
  }
  if (call_.kind != Kind::put_signal && call_.kind != Kind::signal) return;
  const Segment& segment = context_.membership.segment();
  segment.channel(context_.rank, call_.peer).signals[call_.signal].fetch_add(1, std::memory_order_release);
  segment.rank_state(call_.peer).messages.notify();
}

void OneSidedCall::add_frames(WindowLink& link) {
  const iovec block{data_.data(), data_.size()};
  if (call_.kind != Kind::get) link.write(address_, {&block, 1});
  // The answer to an empty read shows that the put has landed.
  if (call_.kind == Kind::put || call_.kind == Kind::get)
    link.read(address_, call_.kind == Kind::get ? data_ : std::span<std::byte>());
  else
    link.raise(RmaService::address_of_signal(call_.signal));
  mark_ = link.mark();
  link.flush();
}

void OneSidedCall::begin() {
  begun_ = true;
  context_.calls.record(summary());
  if (call_.kind == Kind::wait_signal) return;
  // In shared memory the call never waits, so nothing else would tell it that its peer has died.
  if (context_.watchdog.is_due()) context_.membership.probe_peers();
  if (context_.membership.has_failed(call_.peer))
    fail(TUTTI_PEER_LOST, "{} while rank {} needed it for {}", context_.membership.fate(call_.peer),
         context_.rank, describe());
  sequencer().begin(ticket_.number);
  if (is_near(call_.peer)) {
    move_directly();
  } else {
    lends_memory_ = true;
    engine_.service.with(call_.peer, [this](WindowLink& link) { add_frames(link); });
  }
  sequencer().end(ticket_.number);
}

Progress OneSidedCall::progress() {
  if (!begun_) context_.watchdog.check();
  if (is_queued() && !sequencer().is_up(ticket_.number)) return ticket_.await(sequencer());
  try {
    if (!begun_) begin();
    const bool is_local = is_near(call_.peer);
    if (is_local ? !is_complete(nullptr)
                 : !pump(call_.peer, [this](const WindowLink& link) { return is_complete(&link); })) {
      // Calls of one kind, with one peer and signal, end in their order.
      stand_in({&sequencer(), 1 + static_cast<int>(call_.kind) * TUTTI_SIGNALS + call_.signal});
      return is_local ? Progress::blocked : stop(false);
    }
    if (is_local) return Progress::done;
    lends_memory_ = false;
    engine_.service.hand_back(call_.peer);
    return Progress::done;
  } catch (...) {
    context_.watchdog.fail_with_current_error();
  }
}

Futex* OneSidedCall::futex() {
  if (is_queued()) return &sequencer().futex();
  return is_near(call_.peer) ? &context_.membership.segment().rank_state(context_.rank).messages : nullptr;
}

void OneSidedCall::inspect(Seconds stalled) {
  if (!is_queued()) return PeerWait::inspect(stalled);
  context_.inspect_queue(sequencer(), ticket_, stalled, [&] { return describe(); });
}

OneSidedCall::Peers OneSidedCall::awaited() {
  const bool complete =
      is_near(call_.peer)
          ? is_complete(nullptr)
          : engine_.service.with(call_.peer, [this](const WindowLink& link) { return is_complete(&link); });
  Peers peers;
  if (!complete) peers.push_back(call_.peer);
  return peers;
}

PeerCall OneSidedCall::summary() const {
  return {call_.count, call_.kind, call_.signal, static_cast<std::int16_t>(call_.peer),
          static_cast<std::uint16_t>(call_.type)};
}

StallCause OneSidedCall::stall_cause(std::span<const int> /*peers*/) {
  // It is the peer's service thread that answers, whatever the peer is waiting for.
  if (call_.kind != Kind::wait_signal) return {describe(), {call_.peer}, "not answered", false, true};
  return {describe(),
          {call_.peer},
          fmt::format("sent {} of the {} signals awaited so far", signals_received(), goal_)};
}

}  // namespace tutti::core
