#include "cuda/comm_state.hpp"

#include "cuda/relay.hpp"

namespace tutti::core::cuda {
namespace {

constexpr std::uint64_t kSeveralGpus = UINT64_MAX;

}  // namespace

CommState& CommState::of(Communicator& comm) {
  std::call_once(comm.makes_device_state, [&] { comm.device_state = std::make_shared<CommState>(comm); });
  return *static_cast<CommState*>(comm.device_state.get());
}

CommState::CommState(Communicator& comm) : comm_(comm) {
  for (int peer = 0; peer < comm.topology.ranks(); ++peer)
    if (peer != comm.rank && is_in_this_process(comm, peer)) ranks_in_process_.push_back(peer);
}

void CommState::announce(const Gpu& gpu) const {
  Counter& own = comm_.membership.segment().region(comm_.rank).device.gpu;
  std::uint64_t known = own.load(std::memory_order_acquire);
  if (known == 0 && own.compare_exchange_strong(known, gpu.identity(), std::memory_order_acq_rel)) return;
  if (known != gpu.identity()) own.store(kSeveralGpus, std::memory_order_release);
}

std::uint64_t CommState::gpu_of(int rank) const {
  const Segment& segment = comm_.membership.segment();
  const std::uint64_t told =
      segment.has_region(rank) ? segment.region(rank).device.gpu.load(std::memory_order_acquire) : 0;
  return told == kSeveralGpus ? 0 : told;
}

int CommState::ranks_on(const Gpu& gpu) const {
  const auto is_here = [&](int rank) { return rank == comm_.rank || gpu_of(rank) == gpu.identity(); };
  return static_cast<int>(std::ranges::count_if(comm_.membership.segment().local_ranks(), is_here));
}

bool CommState::may_share_context(const Gpu& gpu) const {
  return std::ranges::any_of(ranks_in_process_,
                             [&](int peer) { return gpu_of(peer) == 0 || gpu_of(peer) == gpu.identity(); });
}

const std::shared_ptr<MessageMemory>& CommState::messages(Gpu& gpu) {
  const std::lock_guard lock(mutex_);
  if (!messages_) messages_ = std::make_shared<MessageMemory>(gpu, comm_);
  return messages_;
}

void CommState::prepare_collectives(Gpu& gpu) {
  if (is_connected() || (could_share_device_memory(comm_.topology) && comm_.topology.ranks() > 1)) return;
  const std::lock_guard lock(mutex_);
  if (is_connected()) return;
  if (comm_.topology.ranks() > 1) return connect_through_host(gpu);
  executor_ = std::make_unique<StreamExecutor>(gpu, comm_);
  is_connected_.store(true, std::memory_order_release);
}

void CommState::connect_through_host(Gpu& gpu) {
  executor_.reset();
  relay_ring_ = borrow_pinned(gpu, Relay::ring_bytes(comm_.topology));
  is_connected_.store(true, std::memory_order_release);
}

template <class T>
void CommState::gather(std::vector<T>& all, T own, std::uint64_t digest) {
  // Its own comes last, apart from the output.
  const std::size_t ranks = comm_.topology.ranks();
  all.assign(ranks + 1, own);
  auto* const bytes = reinterpret_cast<std::byte*>(all.data());
  setup_buffers_ = {{bytes + ranks * sizeof own, sizeof own, sizeof own},
                    {bytes, sizeof own, ranks * sizeof own}};
  comm_.collectives.executor.start(
      comm_.collectives.selector.select({Collective::all_gather}, sizeof own).staged, setup_buffers_, digest);
}

bool CommState::connect(Gpu& gpu, std::uint64_t digest) {
  if (is_connected()) return false;
  if (stage_ == Stage::fresh) {
    executor_ = std::make_unique<StreamExecutor>(gpu, comm_);
    stage_ = Stage::offering;
    gather(offers_, executor_->staging().offer(), digest);
    return true;
  }
  if (stage_ == Stage::offering) {
    stage_ = Stage::voting;
    gather<std::uint8_t>(votes_, executor_->staging().open(comm_, offers_) ? 1 : 0, digest);
    return true;
  }
  if (std::ranges::count(votes_, 0) != 0) connect_through_host(gpu);
  is_connected_.store(true, std::memory_order_release);
  return false;
}

}  // namespace tutti::core::cuda
