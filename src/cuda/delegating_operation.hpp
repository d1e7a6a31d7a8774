#pragma once

#include "comm/communicator.hpp"

namespace tutti::core::cuda {

// An operation that waits in whichever way its present part does.
class DelegatingOperation : public Operation {
 public:
  Futex* futex() final { return part() != nullptr ? part()->futex() : nullptr; }
  void watch(std::vector<pollfd>& watched) final {
    if (part() != nullptr) part()->watch(watched);
  }
  void inspect(Seconds stalled) final {
    if (part() != nullptr) part()->inspect(stalled);
  }
  WaitPolicy policy() const final { return comm_->settings.wait; }
  bool crowded() const final { return comm_->topology.crowded(); }
  void abandon() final { comm_->abort(); }

  const std::shared_ptr<Communicator>& comm() const { return comm_; }

 protected:
  explicit DelegatingOperation(std::shared_ptr<Communicator> comm) : comm_(std::move(comm)) {}

  // Null while it waits for another operation that looks after the deadline.
  virtual Operation* part() = 0;

  const std::shared_ptr<Communicator> comm_;
};

}  // namespace tutti::core::cuda
