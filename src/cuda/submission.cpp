#include "cuda/submission.hpp"

#include "shm/membership.hpp"

namespace tutti::core::cuda {
namespace {

// A peer that is only a little behind gets this long, since ending a wait for it spoils its calls too.
constexpr Seconds kGrace{0.02};

}  // namespace

// A peer's stream may write a lower value over a forced one and then die, so forcing once is not enough.
class Submission::Cancellation final : public Operation {
 public:
  explicit Cancellation(Submission* submission) : submission_(submission) {}

  Progress progress() override { return submission_->is_complete() ? Progress::done : Progress::blocked; }
  Futex* futex() override { return nullptr; }
  bool crowded() const override { return true; }
  void inspect(Seconds stalled) override {
    if (stalled < kGrace) return;
    submission_->force_waits();
    submission_->queue_.gpu->watch_for_faults();
  }

 private:
  std::unique_ptr<Submission> submission_;
};

std::shared_ptr<Submission> Submission::begin(const Queue& queue) { return {new Submission(queue), drop}; }

Submission::Submission(const Queue& queue)
    : queue_(queue),
      memory_of_words_(cuda::borrow_pinned(*queue.gpu, sizeof(Words))),
      words_(new (memory_of_words_.get()) Words{}) {}

void Submission::drop(Submission* submission) noexcept try {
  if (submission->is_sealed() && !submission->is_complete())
    submission->queue_.gpu->cleanup_queue().enqueue(task_for(std::make_unique<Cancellation>(submission)));
  else
    delete submission;
} catch (...) {
  // There is no memory left to end its waits with.
}

std::byte* Submission::borrow_pinned(std::size_t bytes) {
  const Memory memory = cuda::borrow_pinned(*queue_.gpu, bytes);
  keep(memory);
  return memory.get();
}

std::byte* Submission::borrow_on_device(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  DeviceAddress& address = borrowed_.emplace_back();
  check(driver().allocate_in_order(&address, bytes, queue_.stream), "allocate scratch memory on the GPU");
  return pointer_to(address);
}

void Submission::follow(const Submission& earlier) {
  const StreamHandle stream = earlier.queue_.stream;
  if (earlier.is_complete() || (stream == queue_.stream && address_of(stream) != kStreamOfThread)) return;
  keep(earlier.memory_of_words_);
  queue_.wait(&earlier.words_->complete, 1);
}

void Submission::depend_on(DeviceFlags& flags, std::uint64_t last_stamp) {
  flags_ = &flags;
  last_stamp_ = last_stamp;
}

void Submission::note_need(Need need) {
  const auto known = std::ranges::find(needs_, need.peer, &Need::peer);
  (known != needs_.end() ? *known : needs_.emplace_back()) = need;
}

bool Submission::is_tainted() const {
  return flags_ != nullptr && ~flags_->forged.load(std::memory_order_acquire) <= last_stamp_;
}

void Submission::force_waits() const {
  for (const auto [peer, value] : needs_) {
    const std::uint64_t reached = progress_of(peer);
    if (reached >= value) continue;
    raise(flags_->forged, ~(reached + 1));
    raise(flags_->lines[peer].progress, value);
  }
}

void Submission::seal() noexcept try {
  if (is_sealed()) return;
  const Gpu::Scope scope(*queue_.gpu);
  for (const DeviceAddress address : borrowed_)
    if (address != 0) driver().free_in_order(address, queue_.stream);
  queue_.write(&words_->complete, 1);
  is_sealed_.store(true, std::memory_order_release);
} catch (...) {
  // It then never completes, and whoever waits for that hears of the GPU's fault.
  is_sealed_.store(true, std::memory_order_release);
}

}  // namespace tutti::core::cuda
