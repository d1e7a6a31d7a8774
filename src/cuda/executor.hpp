// Turns the steps of one rank into commands for its GPU.
//
// The host conducts them: a wait is written only once the peer has written the signal that ends it, and once
// their calls have been compared.
#pragma once

#include "cuda/feed.hpp"
#include "cuda/peer_memory.hpp"
#include "cuda/stream_wait.hpp"

namespace tutti::core::cuda {

// It belongs to the call that has the turn.
class StreamExecutor final : public DeviceExecutor {
 public:
  // It needs the GPU's Scope.
  StreamExecutor(Gpu& gpu, const Communicator& comm);

  // A single rank has none.
  const std::shared_ptr<PeerMemory>& staging() const { return staging_; }

  // Later commands of `feed` run after the latest call, which may lie on another stream. They never run if
  // that has failed. Returns false until it has seen to that.
  bool follow(Feed& feed, StreamWait& stream_wait);
  // `weights` are by rank.
  void start(Feed& feed, StreamWait& stream_wait, std::span<const Scalar> weights, std::byte* spares);
  bool perform(const Step& step, const Cursor& cursor) override;
  // Whether the latest perform() has stopped.
  bool waits_for_stream() const { return waits_for_stream_; }

 private:
  // A round's stamps tell that the stream has entered it, then its stages, and then, as stage 0 of the next,
  // its release. So one word for each rank serves all steps.
  static std::uint64_t stamp(std::uint64_t round, int stage) {
    return round << (kStageBits + 1) | static_cast<std::uint64_t>(stage);
  }

  void use(Feed& feed, StreamWait& stream_wait);
  bool write(const Step& step, const Cursor& cursor);
  bool begin_round(const Cursor& cursor, int lag);
  bool wait(int peer, std::uint64_t value);
  void signal(std::uint64_t value) const;
  void copy(const Step& step, const Cursor& cursor) const;
  void reduce(const Step& step, const Cursor& cursor) const;

  std::byte* address(Place place, const Cursor& cursor) const;
  std::uint64_t* word_of(int rank) const {
    return reinterpret_cast<std::uint64_t*>(pinned_flags_.get() + rank * sizeof(DeviceFlags::Line));
  }

  const int rank_;
  const std::size_t staging_bytes_;
  DeviceFlags& flags_;
  Memory pinned_flags_;
  std::shared_ptr<PeerMemory> staging_;

  // Calls on host memory do not count here.
  std::uint64_t round_ = 0;
  // By rank, the highest stamp that earlier work has waited for.
  std::vector<std::uint64_t> awaited_;

  Feed* feed_ = nullptr;
  StreamWait* stream_wait_ = nullptr;
  std::span<const Scalar> weights_;
  std::byte* spares_ = nullptr;
  std::size_t slot_ = 0;
  int lap_ = 0;
  bool has_written_step_ = false;
  bool waits_for_stream_ = false;
};

}  // namespace tutti::core::cuda
