// What a communicator keeps for its calls on CUDA streams. Each part takes its memory at the first call that
// needs it.
//
// Ranks connect without making a call wait. The first collective exchanges offers of their staging, and each
// rank opens them in the background. Collectives that begin before all have done so are relayed.
#pragma once

#include "cuda/executor.hpp"
#include "cuda/message_memory.hpp"

namespace tutti::core::cuda {

class CommState {
 public:
  static CommState& of(Communicator& comm);
  explicit CommState(Communicator& comm);

  // Tells the ranks of this host which GPU this one uses.
  void announce(std::uint64_t gpu) const;
  // As far as they have told. It is at least 1.
  int ranks_on(const Gpu& gpu) const;
  // Unless all other ranks of this process are known to use other GPUs.
  bool may_share_context(const Gpu& gpu) const;

  // These two are for the calling thread, with the GPU's Scope.
  const std::shared_ptr<MessageMemory>& messages(Gpu& gpu);
  // Takes the memory that a collective may need. The result is the ring, unless the call cannot be relayed.
  Memory prepare_collective(Gpu& gpu);

  // Like Offload::prepare, for the call that has the turn. `ring` is that call's.
  bool connect(Feed& feed, std::uint64_t digest, const Memory& ring);
  // That call gives the offers a moment to be opened.
  bool is_opening();
  bool is_relayed_for_good() const { return route_.load(std::memory_order_acquire) == Route::relayed; }
  // Null until the ranks are connected.
  StreamExecutor* executor() const {
    return route_.load(std::memory_order_acquire) == Route::direct ? executor_.get() : nullptr;
  }

 private:
  enum class Route : std::uint8_t { relayed, undecided, direct };
  enum class Exchange : std::uint8_t { none, offers, over };

  void gather_offers(std::uint64_t digest);
  void open_offers(Feed& feed);
  Route route_of_next_call();
  // 0 if it has not told, or uses several.
  std::uint64_t gpu_of(int rank) const;

  Communicator& comm_;
  std::vector<int> ranks_in_process_;

  // Its holder may block in CUDA, so only calling threads take it.
  std::mutex mutex_;
  std::shared_ptr<MessageMemory> messages_;
  std::unique_ptr<StreamExecutor> executor_;
  std::weak_ptr<std::byte> ring_;

  std::atomic<Route> route_;

  // These belong to the call that has the turn.
  Exchange exchange_ = Exchange::none;
  std::optional<Stopwatch> opening_;
  Memory kept_ring_;
  std::vector<PeerMemory::Offer> offers_;
  std::uint64_t calls_ = 0;
  Binding setup_buffers_;
};

}  // namespace tutti::core::cuda
