// Takes a place among a communicator's collectives for a call that moves its data by other means, so that
// ranks which disagree about it are found like any others.
#pragma once

#include "runtime/communicator.hpp"

namespace tutti::core {

class Announcement final : public Call {
 public:
  Announcement(Communicator& comm, Signature signature) : Call(comm), signature_(signature) {}

  // Of this call and all earlier ones, once it is done.
  std::uint64_t digest() const { return digest_; }

  void enlist() noexcept override { ticket_.take(comm_.turns); }
  Progress progress() override {
    comm_.health.check();
    if (!comm_.turns.is_up(ticket_.number)) return ticket_.await(comm_.turns);
    digest_ = comm_.calls.record(signature_);
    comm_.turns.end(ticket_.number);
    return Progress::done;
  }
  Bell* bell() override { return &comm_.turns.bell(); }
  void inspect(Seconds stalled) override { comm_.inspect_queue(ticket_, signature_, stalled); }

 private:
  Signature signature_;
  Ticket ticket_;
  std::uint64_t digest_ = 0;
};

}  // namespace tutti::core
