// Carries a collective whose ranks share no device memory. The stream copies stage after stage of every block
// to pinned memory, the host's executor runs the plan on them, and the stream fetches the results.
#pragma once

#include "collective/arguments.hpp"
#include "cuda/submission.hpp"

namespace tutti::core::cuda {

class Relay final : public Offload {
 public:
  Relay(Submission& submission, Executor& executor, const Binding& buffers, int ranks)
      : submission_(submission), executor_(executor), buffers_(buffers), ranks_(ranks) {}

  bool prepare(std::uint64_t /*digest*/) override { return false; }
  bool runs_on_device() const override { return false; }
  void start(const Choice& choice, std::uint64_t digest) override;
  // On the thread of the host task.
  Progress advance() override;

  // On the calling thread, with the GPU's Scope. With `waits_on_host`, the stream is never made to wait.
  Progress queue_copies(bool waits_on_host);

 private:
  // While the host works on one stage, the stream empties and fills the other.
  static constexpr std::size_t kSlots = 2;

  struct Side {
    // The blocks in device memory, and their places in a slot.
    std::vector<Extent> blocks;
    std::vector<std::size_t> places;
    // As the executor sees them.
    std::vector<Extent> table;
  };

  void lay_out(Side& side, const Layout& buffer, int blocks);
  std::byte* slot(std::size_t stage) const { return ring_ + stage % kSlots * slot_bytes_; }
  void show(std::size_t stage);
  template <class Copy>
  void for_each_part(const Side& side, std::byte* buffer, std::size_t stage, Copy copy) const;

  Submission& submission_;
  Executor& executor_;
  Binding buffers_;
  int ranks_;

  Side in_;
  Side out_;
  // Of each block.
  std::size_t stage_bytes_ = 0;
  std::size_t stages_ = 0;
  std::size_t slot_bytes_ = 0;
  std::byte* ring_ = nullptr;

  Binding pinned_;
  std::size_t shown_ = 0;
  std::size_t sent_ = 0;
  std::size_t fetched_ = 0;
};

}  // namespace tutti::core::cuda
