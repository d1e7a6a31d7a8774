// A send or a receive as a call that can be driven and inspected.
#pragma once

#include "p2p/matcher.hpp"
#include "progress/call.hpp"
#include "watchdog/stall_timer.hpp"

namespace tutti::core {

struct MessageArguments {
  bool outgoing;
  const void* data;
  std::size_t count;
  tutti_type type;
  int peer;
  int tag;
  int* sender = nullptr;
};

struct P2pEngine {
  explicit P2pEngine(CallContext& owner) : context(owner), matcher(owner.resources) {}

  CallContext& context;
  Matcher matcher;
};

// One send or receive.
class MessageCall final : public Call {
 public:
  using Engine = P2pEngine;

  MessageCall(Engine& engine, const MessageArguments& arguments);
  ~MessageCall() override;

  void enlist() noexcept override { matcher_.enlist(message_); }
  Progress progress() override;
  bool is_short() const override { return seen_.bytes <= kShortCallBytes; }
  Futex* futex() override { return matcher_.uses_network(seen_.peer) ? nullptr : &matcher_.futex(); }
  void watch(std::vector<pollfd>& watched) override { matcher_.watch(seen_.peer, watched); }
  void inspect(Seconds stalled) override;
  std::string describe() const override { return seen_.describe(words()); }
  int blocker() const override { return seen_.peer; }

  // The rest is for buffers that the host cannot reach. One of these two comes before the first progress().
  void read_from(std::byte* copy) { message_.data = copy; }
  void stage_through(MessageStaging& staging) {
    message_.staging = &staging;
    message_.limit = 0;
    message_.is_in_stages = true;
  }
  const Envelope& seen() const { return seen_; }
  void extend(std::byte* ring, std::size_t limit) { matcher_.extend(message_, ring, limit); }
  void take_from_outbox() { matcher_.take_from_outbox(message_); }

 private:
  Line line() const;
  // "rank 3 (pid 812) exited", if nothing more can come from that rank.
  std::optional<std::string> loss_of(int peer, Seconds stalled) const;
  std::optional<std::string> loss(Seconds stalled) const;
  StallCause stall_cause() const;
  [[noreturn]] void report_loss(const std::string& fate);

  Matcher& matcher_;
  // Once posted, other threads change the message; `seen_` is this thread's copy.
  Envelope seen_;
  Message message_;
  int* sender_;
  // A timeout that is shortened for one collective must not end a message that was posted earlier.
  Seconds least_timeout_ = context_.watchdog.timeout();
  bool posted_ = false;
  StallTimer stall_timer_{StallTimer::Deadline::while_awaited};
};

}  // namespace tutti::core
