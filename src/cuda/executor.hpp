// Runs the steps of one rank on CUDA streams.
//
// A wait is queued only after the write that ends it, so however streams share the hardware's queues, none
// stands in the way of what it waits for.
#pragma once

#include "cuda/peer_memory.hpp"
#include "cuda/submission.hpp"

namespace tutti::core::cuda {

// Its members need the GPU's Scope.
class StreamExecutor final : public DeviceExecutor {
 public:
  StreamExecutor(Gpu& gpu, const Communicator& comm);

  // Null for a single rank, which stages nothing.
  PeerMemory* staging() const { return staging_.get(); }

  // The steps that follow go into this submission. `weights` are by rank.
  void start(Submission& submission, const Cursor& cursor, std::span<const Scalar> weights);
  void perform(const Step& step, const Cursor& cursor) override;

 private:
  // A round's stamps tell that the stream has entered it, then its stages, and then, as stage 0 of the next,
  // its release. So one word for each rank serves all steps.
  static std::uint64_t stamp(std::uint64_t round, int stage) {
    return round << (kStageBits + 1) | static_cast<std::uint64_t>(stage);
  }

  void begin_round(const Cursor& cursor, int lag);
  void wait(int peer, std::uint64_t value);
  void write(std::uint64_t value) const { submission_->queue().write(word_of(rank_), value); }
  void copy(const Step& step, const Cursor& cursor) const;
  void reduce(const Step& step, const Cursor& cursor) const;

  std::byte* address(Place place, const Cursor& cursor) const;
  const std::byte* word_of(int rank) const { return pinned_flags_.get() + rank * sizeof(DeviceFlags::Line); }

  Gpu& gpu_;
  const int rank_;
  const std::size_t staging_bytes_;
  DeviceFlags& flags_;
  Memory pinned_flags_;
  std::shared_ptr<PeerMemory> staging_;

  // Calls on host memory do not count here.
  std::uint64_t round_ = 0;
  // By rank, the highest stamp that earlier work has waited for.
  std::vector<std::uint64_t> awaited_;

  Submission* submission_ = nullptr;
  std::span<const Scalar> weights_;
  Function kernel_ = nullptr;
  std::byte* spares_ = nullptr;
  std::size_t slot_ = 0;
  int lap_ = 0;
};

}  // namespace tutti::core::cuda
