// A message has no plan, so the host's transport carries all of it, through pinned memory.
#include "cuda/calls.hpp"

namespace tutti::core::cuda {
namespace {

class DeviceMessage final : public DelegatingOperation {
 public:
  DeviceMessage(std::shared_ptr<Communicator> comm, MessageArguments arguments, Destination destination)
      : DelegatingOperation(std::move(comm)),
        destination_(std::move(destination)),
        outgoing_(arguments.outgoing),
        buffer_(const_cast<void*>(arguments.data)),
        // Checks the arguments before any memory is pinned for them.
        description_(MessageCall(comm_->p2p, arguments).describe()),
        bytes_(arguments.count * element_size(arguments.type)) {
    Gpu& gpu = *destination_.queue.gpu;
    const Gpu::Scope scope(gpu);
    destination_.queue.require_usable();
    require_reachable(gpu, buffer_, bytes_, outgoing_ ? "in" : "out");
    submission_ = Submission::begin(destination_.queue);
    arguments.data = pinned_ = submission_->borrow_pinned(bytes_);
    call_ = std::make_unique<MessageCall>(comm_->p2p, arguments);
  }
  ~DeviceMessage() override {
    if (has_begun_) submission_->seal();
  }

  void enlist() noexcept override { call_->enlist(); }
  std::string describe() const override { return description_; }

  Progress progress() override {
    if (!has_begun_) comm_->watchdog.check();
    try {
      const Gpu::Scope scope(*destination_.queue.gpu);
      return std::exchange(has_begun_, true) ? finish() : begin();
    } catch (...) {
      comm_->watchdog.fail_with_current_error();
    }
  }

 private:
  Operation* part() override { return nullptr; }

  Progress begin() {
    if (outgoing_) {
      submission_->queue().copy(pinned_, buffer_, bytes_);
      submission_->deliver(1);
      submission_->want(1);
    }
    start_host_task(destination_, comm_, submission_, std::move(call_),
                    [text = description_] { return text; });
    return Progress::advanced;
  }

  // Only a receive makes the stream wait. That comes last in its group, since the peer may make its call only
  // after one of the group's collectives.
  Progress finish() {
    if (!outgoing_) {
      if (destination_.group_state->unqueued_collectives != 0) return Progress::blocked;
      if (!submission_->is_answered(1)) {
        if (has_peers_in_this_process(*comm_)) return Progress::blocked;
        submission_->await_answer(1);
      }
      submission_->queue().copy(buffer_, pinned_, bytes_);
    }
    submission_->seal();
    return Progress::done;
  }

  Destination destination_;
  bool outgoing_;
  void* buffer_;
  std::string description_;
  std::size_t bytes_;
  std::shared_ptr<Submission> submission_;
  std::byte* pinned_ = nullptr;
  std::unique_ptr<MessageCall> call_;
  bool has_begun_ = false;
};

}  // namespace

std::unique_ptr<Operation> make_call(std::shared_ptr<Communicator> comm, const MessageArguments& arguments,
                                     Destination destination) {
  return std::make_unique<DeviceMessage>(std::move(comm), arguments, std::move(destination));
}

}  // namespace tutti::core::cuda
