// The two halves of a call on a CUDA stream. The calling thread queues the stream's work; a thread of the
// library then does the host's part, if there is one, and waits until the submission is complete.
#pragma once

#include "cuda/stream_wait.hpp"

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

 protected:
  explicit DelegatingOperation(std::shared_ptr<Communicator> comm) : comm_(std::move(comm)) {}

  // Null while it waits for another operation that looks after the deadline.
  virtual Operation* part() = 0;

  const std::shared_ptr<Communicator> comm_;
};

// Where the calls of a group go, and what they must know of each other.
struct GroupState {
  // So many have been recorded, and so many of them have yet to queue their work.
  int collectives = 0;
  int unqueued_collectives = 0;
};

struct Destination {
  Queue queue;
  // Its thread runs the host tasks. It has no order of its own.
  Stream* helper;
  std::shared_ptr<GroupState> group_state;
  // Unless null, it gets the host task.
  std::shared_ptr<Task>* task = nullptr;
};

// Streams share the hardware's queues, in which a wait holds up all that comes later. If this process has
// another rank, that may be the very work that is waited for, so such waits must happen on the host.
bool has_peers_in_this_process(const Communicator& comm);

// `work` is enlisted, or null. It runs whenever the stream has delivered what it needs, and its end answers
// all stages.
void start_host_task(const Destination& destination, const std::shared_ptr<Communicator>& comm,
                     std::shared_ptr<Submission> submission, std::unique_ptr<Operation> work,
                     std::function<std::string()> description);

}  // namespace tutti::core::cuda
