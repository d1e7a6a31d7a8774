// What a communicator keeps for its collectives on CUDA streams. The first of them sets it up.
#pragma once

#include "cuda/executor.hpp"

namespace tutti::core::cuda {

class CommState {
 public:
  // For the call that has the turn.
  static CommState& of(Communicator& comm) {
    if (!comm.device_state) comm.device_state = std::make_shared<CommState>();
    return *static_cast<CommState*>(comm.device_state.get());
  }

  // Like Offload::prepare. It needs the GPU's Scope.
  bool prepare(Gpu& gpu, Communicator& comm, std::uint64_t digest);
  // Null if some rank cannot reach the memory of another.
  StreamExecutor* executor() const { return executor_.get(); }

  // Of the latest collective, unless that has ended.
  std::weak_ptr<const Submission> latest_submission;

 private:
  enum class State : std::uint8_t { fresh, offering, voting, ready };

  template <class T>
  void gather(Communicator& comm, std::vector<T>& all, T own, std::uint64_t digest);

  State state_ = State::fresh;
  std::unique_ptr<StreamExecutor> executor_;
  std::vector<PeerMemory::Offer> offers_;
  std::vector<std::uint8_t> votes_;
  Binding setup_buffers_;
};

}  // namespace tutti::core::cuda
