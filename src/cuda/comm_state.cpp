#include "cuda/comm_state.hpp"

namespace tutti::core::cuda {

template <class T>
void CommState::gather(Communicator& comm, std::vector<T>& all, T own, std::uint64_t digest) {
  // Its own comes last, apart from the output.
  const std::size_t ranks = comm.topology.ranks();
  all.assign(ranks + 1, own);
  auto* const bytes = reinterpret_cast<std::byte*>(all.data());
  setup_buffers_ = {{bytes + ranks * sizeof own, sizeof own, sizeof own},
                    {bytes, sizeof own, ranks * sizeof own}};
  comm.collectives.executor.start(
      comm.collectives.selector.select({Collective::all_gather}, sizeof own).staged, setup_buffers_, digest);
}

bool CommState::prepare(Gpu& gpu, Communicator& comm, std::uint64_t digest) {
  if (state_ == State::fresh && could_share_device_memory(comm.topology)) {
    executor_ = std::make_unique<StreamExecutor>(gpu, comm);
    if (executor_->staging() != nullptr) {
      state_ = State::offering;
      gather(comm, offers_, executor_->staging()->offer(), digest);
      return true;
    }
  } else if (state_ == State::offering) {
    state_ = State::voting;
    gather<std::uint8_t>(comm, votes_, executor_->staging()->open(comm, offers_) ? 1 : 0, digest);
    return true;
  } else if (state_ == State::voting && std::ranges::count(votes_, 0) != 0) {
    executor_.reset();
  }
  state_ = State::ready;
  return false;
}

}  // namespace tutti::core::cuda
