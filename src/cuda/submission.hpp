// The work that one call has put on a CUDA stream, with all that it uses.
#pragma once

#include "cuda/memory.hpp"
#include "cuda/queue.hpp"
#include "shm/segment.hpp"

namespace tutti::core::cuda {

// The calling thread fills and seals it. One that is dropped before it is complete belongs to a call that has
// failed: its waits are then ended from the host, and it lasts until the stream has passed it.
class Submission {
 public:
  // A value of a peer's flag that the stream waits for.
  struct Need {
    int peer;
    std::uint64_t value;
  };

  static std::shared_ptr<Submission> begin(const Queue& queue);

  const Queue& queue() const { return queue_; }
  void keep(std::shared_ptr<const void> resource) { resources_.push_back(std::move(resource)); }
  std::byte* borrow_pinned(std::size_t bytes);
  // Device memory that is freed in the stream's order when the submission is sealed.
  std::byte* borrow_on_device(std::size_t bytes);

  // `earlier` is sealed, and may lie on another stream.
  void follow(const Submission& earlier);

  // The stream and a thread of the host count the stages that each has finished for the other.
  void deliver(std::uint64_t stages) const { queue_.write(&words_->delivered, stages); }
  std::uint64_t delivered() const { return words_->delivered.load(std::memory_order_acquire); }
  void answer(std::uint64_t stages) const { words_->answered.store(stages, std::memory_order_release); }
  bool is_answered(std::uint64_t stages) const {
    return words_->answered.load(std::memory_order_acquire) >= stages;
  }
  void answer_all() const { answer(INT64_MAX); }
  void await_answer(std::uint64_t stages) const { queue_.wait(&words_->answered, stages); }

  // Only for the thread that answers. It can go on once so many stages are delivered.
  void want(std::uint64_t stages) { wanted_ = stages; }
  bool needs_delivery() const { return delivered() < wanted_; }

  // For a submission that waits for the streams of peers. `last_stamp` is its own highest.
  void depend_on(DeviceFlags& flags, std::uint64_t last_stamp);
  void note_need(Need need);
  std::span<const Need> needs() const { return needs_; }
  std::uint64_t progress_of(int rank) const {
    return flags_->lines[rank].progress.load(std::memory_order_acquire);
  }
  bool has_flags() const { return flags_ != nullptr; }
  // Whether a wait that it has relied on, here or on a peer, may have been ended from the host.
  bool is_tainted() const;

  // Nothing is added afterwards.
  void seal() noexcept;
  bool is_sealed() const { return is_sealed_.load(std::memory_order_acquire); }
  bool is_complete() const { return words_->complete.load(std::memory_order_acquire) != 0; }

 private:
  class Cancellation;
  struct Words {
    Counter delivered;
    Counter complete;
    alignas(kCacheLine) Counter answered;
  };

  explicit Submission(const Queue& queue);
  static void drop(Submission* submission) noexcept;
  void force_waits() const;

  Queue queue_;
  std::vector<std::shared_ptr<const void>> resources_;
  Memory memory_of_words_;
  Words* words_;
  std::vector<DeviceAddress> borrowed_;
  std::uint64_t wanted_ = 0;
  DeviceFlags* flags_ = nullptr;
  std::uint64_t last_stamp_ = 0;
  std::vector<Need> needs_;
  std::atomic<bool> is_sealed_{false};
};

// Seals its submission in the end, whatever has gone wrong.
class SubmissionGuard {
 public:
  explicit SubmissionGuard(const Queue& queue) : submission_(Submission::begin(queue)) {}
  SubmissionGuard(const SubmissionGuard&) = delete;
  SubmissionGuard& operator=(const SubmissionGuard&) = delete;
  ~SubmissionGuard() { submission_->seal(); }

  const std::shared_ptr<Submission>& submission() const { return submission_; }

 private:
  std::shared_ptr<Submission> submission_;
};

}  // namespace tutti::core::cuda
