// Takes a place among a communicator's collectives for a call that moves its data by other means, so that
// ranks which disagree about it are found like any others.
#pragma once

#include "progress/call.hpp"

namespace tutti::core {

class Announcement final : public Call {
 public:
  Announcement(CallContext& context, Signature signature) : Call(context), signature_(signature) {}

  // Of this call and all earlier ones, once it is done.
  std::uint64_t digest() const { return digest_; }

  void enlist() noexcept override { ticket_.take(context_.sequencer); }
  Progress progress() override {
    context_.watchdog.check();
    if (!context_.sequencer.is_up(ticket_.number)) return ticket_.await(context_.sequencer);
    digest_ = context_.calls.record(signature_);
    context_.sequencer.end(ticket_.number);
    return Progress::done;
  }
  Futex* futex() override { return &context_.sequencer.futex(); }
  void inspect(Seconds stalled) override { context_.inspect_queue(ticket_, signature_, stalled); }

 private:
  Signature signature_;
  Ticket ticket_;
  std::uint64_t digest_ = 0;
};

}  // namespace tutti::core
