#include "cuda/submission.hpp"

#include "cuda/stream_wait.hpp"

namespace tutti::core::cuda {

class Submission::Wait final : public StreamWait {
 public:
  Wait(Communicator& comm, const Submission& submission, std::string_view call)
      : StreamWait(comm, *submission.queue_.gpu, [call] { return std::string(call); }),
        state_(*submission.state_) {}

  Progress progress() override { return state_.is_complete() ? Progress::done : Progress::blocked; }

 private:
  const State& state_;
};

Submission::Submission(const Queue& queue) : queue_(queue) {
  state_->complete = new (borrow_pinned(sizeof(Counter))) Counter{0};
}

Submission::~Submission() {
  if (state_->is_complete()) return;
  try {
    seal();
    queue_.gpu->defer([state = state_] { return state->is_complete(); });
  } catch (...) {
    // The GPU has crashed, and uses nothing any more.
  }
}

std::byte* Submission::borrow_pinned(std::size_t bytes) {
  const Memory memory = cuda::borrow_pinned(*queue_.gpu, bytes);
  keep(memory);
  return memory.get();
}

void Submission::seal() {
  if (!std::exchange(is_sealed_, true)) queue_.write(state_->complete, 1);
}

std::shared_ptr<const void> Submission::finish(Communicator& comm, std::string_view call) {
  seal();
  Wait wait(comm, *this, call);
  drive(wait);
  return state_;
}

}  // namespace tutti::core::cuda
