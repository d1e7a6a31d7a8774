// What a communicator keeps for its calls on CUDA streams. Each part takes its memory at the first call that
// needs it.
#pragma once

#include "cuda/executor.hpp"
#include "cuda/message_memory.hpp"

namespace tutti::core::cuda {

class CommState {
 public:
  static CommState& of(Communicator& comm);
  explicit CommState(Communicator& comm);

  // Tells the ranks of this host which GPU this one uses.
  void announce(const Gpu& gpu) const;
  // As far as they have told. It is at least 1.
  int ranks_on(const Gpu& gpu) const;
  // Unless all other ranks of this process are known to use other GPUs.
  bool may_share_context(const Gpu& gpu) const;

  // These three need the GPU's Scope.
  const std::shared_ptr<MessageMemory>& messages(Gpu& gpu);
  // Where the ranks need no word from each other, that connects them.
  void prepare_collectives(Gpu& gpu);
  // Like Offload::prepare, for the call that has the turn.
  bool connect(Gpu& gpu, std::uint64_t digest);

  // The rest is known once it is connected.
  bool is_connected() const { return is_connected_.load(std::memory_order_acquire); }
  // Null if some rank cannot reach the memory of another.
  StreamExecutor* executor() const { return executor_.get(); }
  // Only then.
  const Memory& relay_ring() const { return relay_ring_; }

 private:
  enum class Stage : std::uint8_t { fresh, offering, voting };

  template <class T>
  void gather(std::vector<T>& all, T own, std::uint64_t digest);
  void connect_through_host(Gpu& gpu);
  // 0 if it has not told, or uses several.
  std::uint64_t gpu_of(int rank) const;

  Communicator& comm_;
  std::vector<int> ranks_in_process_;

  std::mutex mutex_;
  std::shared_ptr<MessageMemory> messages_;

  std::atomic<bool> is_connected_{false};
  Stage stage_ = Stage::fresh;
  std::unique_ptr<StreamExecutor> executor_;
  Memory relay_ring_;
  std::vector<PeerMemory::Offer> offers_;
  std::vector<std::uint8_t> votes_;
  Binding setup_buffers_;
};

}  // namespace tutti::core::cuda
