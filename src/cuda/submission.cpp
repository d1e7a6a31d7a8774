#include "cuda/submission.hpp"

#include "shm/membership.hpp"

namespace tutti::core::cuda {
namespace {

// A peer that is only a little behind gets this long, since ending a wait for it spoils its calls too.
constexpr Seconds kGrace{0.02};

}  // namespace

// A peer's stream may write a lower value over a forged one and then die, so forging once is not enough.
class Submission::Rescue final : public Operation {
 public:
  explicit Rescue(Submission* submission) : submission_(submission) {}

  Progress progress() override { return submission_->has_landed() ? Progress::done : Progress::blocked; }
  Futex* futex() override { return nullptr; }
  bool crowded() const override { return true; }
  void inspect(Seconds stalled) override {
    if (stalled < kGrace) return;
    submission_->forge_needs();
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
  if (submission->is_sealed() && !submission->has_landed())
    submission->queue_.gpu->janitor().enqueue(std::make_unique<Rescue>(submission));
  else
    delete submission;
} catch (...) {
  // There is no memory left to rescue it with.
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
  if (earlier.has_landed() || (stream == queue_.stream && address_of(stream) != kStreamOfThread)) return;
  keep(earlier.memory_of_words_);
  queue_.wait(&earlier.words_->landed, 1);
}

void Submission::depend_on(DeviceFlags& rank_state, std::uint64_t last_stamp) {
  rank_state_ = &rank_state;
  last_stamp_ = last_stamp;
}

void Submission::note_need(Need need) {
  const auto known = std::ranges::find(needs_, need.peer, &Need::peer);
  (known != needs_.end() ? *known : needs_.emplace_back()) = need;
}

bool Submission::is_tainted() const {
  return rank_state_ != nullptr && ~rank_state_->forged.load(std::memory_order_acquire) <= last_stamp_;
}

void Submission::forge_needs() const {
  for (const auto [peer, value] : needs_) {
    const std::uint64_t reached = progress_of(peer);
    if (reached >= value) continue;
    raise(rank_state_->forged, ~(reached + 1));
    raise(rank_state_->lines[peer].progress, value);
  }
}

void Submission::seal() noexcept try {
  if (is_sealed()) return;
  const Gpu::Scope scope(*queue_.gpu);
  for (const DeviceAddress address : borrowed_)
    if (address != 0) driver().free_in_order(address, queue_.stream);
  queue_.write(&words_->landed, 1);
  is_sealed_.store(true, std::memory_order_release);
} catch (...) {
  // It then never lands, and whoever waits for that hears of the GPU's fault.
  is_sealed_.store(true, std::memory_order_release);
}

}  // namespace tutti::core::cuda
