#pragma once

#include "base/wait.hpp"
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
  explicit P2pEngine(CallContext& owner) : context(owner), mailbox(owner.seat) {}

  CallContext& context;
  Mailbox mailbox;
};

// One send or receive.
class MessageCall final : public Call {
 public:
  using Engine = P2pEngine;

  MessageCall(Engine& engine, const MessageArguments& arguments);
  ~MessageCall() override;

  void enlist() noexcept override { mailbox_.enlist(message_); }
  Progress progress() override;
  Bell* bell() override { return mailbox_.uses_network(seen_.peer) ? nullptr : &mailbox_.bell(); }
  void watch(std::vector<pollfd>& watched) override { mailbox_.watch(seen_.peer, watched); }
  void inspect(Seconds stalled) override;
  std::string describe() const override { return seen_.describe(); }
  int blocker() const override { return seen_.peer; }

 private:
  // "rank 3 (pid 812) exited", if nothing more can come from that rank.
  std::optional<std::string> loss_of(int peer, Seconds stalled) const;
  std::optional<std::string> loss(Seconds stalled) const;
  Holdup holdup() const;
  [[noreturn]] void report_loss(const std::string& fate);

  Mailbox& mailbox_;
  // Once posted, other threads change it; `seen_` is this thread's copy.
  Message message_;
  Message seen_;
  int* sender_;
  // A timeout that is shortened for one collective must not end a message that was posted earlier.
  Seconds least_timeout_ = context_.health.timeout();
  bool posted_ = false;
  Vigil vigil_{Vigil::Deadline::while_awaited};
};

}  // namespace tutti::core
