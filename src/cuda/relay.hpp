// Carries a collective whose ranks share no device memory. The stream copies stage after stage of every block
// to pinned memory, the host's executor runs the plan on them, and the stream fetches the results.
#pragma once

#include "collective/arguments.hpp"
#include "cuda/feed.hpp"

namespace tutti::core::cuda {

class Relay {
 public:
  // All the pinned memory that it needs.
  static std::size_t ring_bytes(const Topology& topology) { return 2 * kSlots * side_bytes(topology); }

  Relay(Feed& feed, Executor& executor, const Binding& buffers, const Topology& topology, std::byte* ring)
      : feed_(feed),
        executor_(executor),
        buffers_(buffers),
        ranks_(topology.ranks()),
        side_bytes_(side_bytes(topology)),
        ring_(ring) {}

  void start(Choice choice, std::uint64_t digest);
  // It is done once the stream has fetched all, since the next call may read that.
  Progress advance();
  bool has_written_all() const { return fetched_ == stages_; }
  bool waits_for_stream() const { return has_written_all() || !is_shown_; }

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

  // What a slot has for all blocks of the input, and again for those of the output.
  static std::size_t side_bytes(const Topology& topology);
  void lay_out(Side& side, const Layout& buffer, int blocks, std::size_t place) const;
  std::size_t slot(std::size_t stage) const { return stage % kSlots * 2 * side_bytes_; }
  void show(std::size_t stage);
  void copy(std::size_t stage, bool is_input);
  void send(std::size_t stage);
  void end_stage();

  Feed& feed_;
  Executor& executor_;
  Binding buffers_;
  int ranks_;
  std::size_t side_bytes_;
  std::byte* ring_;

  Side in_;
  Side out_;
  // Of each block.
  std::size_t stage_bytes_ = 0;
  std::size_t stages_ = 0;

  Binding pinned_;
  // The host works on the stage after these, once the stream has passed the mark of its slot.
  std::size_t fetched_ = 0;
  std::array<std::uint64_t, kSlots> marks_{};
  bool is_shown_ = false;
};

}  // namespace tutti::core::cuda
