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

CommState::CommState(Communicator& comm)
    : comm_(comm), route_(could_share_device_memory(comm.topology) ? Route::undecided : Route::relayed) {
  for (int peer = 0; peer < comm.topology.ranks(); ++peer)
    if (peer != comm.rank && is_in_this_process(comm, peer)) ranks_in_process_.push_back(peer);
}

void CommState::announce(std::uint64_t gpu) const {
  Counter& own = comm_.membership.segment().region(comm_.rank).device.gpu;
  std::uint64_t known = own.load(std::memory_order_acquire);
  if (known == 0 && own.compare_exchange_strong(known, gpu, std::memory_order_acq_rel)) return;
  if (known != gpu) own.store(kSeveralGpus, std::memory_order_release);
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

Memory CommState::prepare_collective(Gpu& gpu) {
  if (executor() != nullptr) return nullptr;
  const std::lock_guard lock(mutex_);
  if (is_relayed_for_good())
    executor_.reset();
  else if (!executor_)
    executor_ = std::make_unique<StreamExecutor>(gpu, comm_);
  if (comm_.topology.ranks() == 1) {
    route_.store(Route::direct, std::memory_order_release);
    return nullptr;
  }
  Memory ring = ring_.lock();
  if (!ring) ring_ = ring = borrow_pinned(gpu, Relay::ring_bytes(comm_.topology));
  return ring;
}

void CommState::open_offers(Feed& feed) {
  const auto open = [staging = executor_->staging(), offers = offers_, segment = comm_.membership.segment(),
                     rank = comm_.rank] {
    using enum DeviceFlags::Reach;
    segment.header().devices.lines[rank].reach.store(staging->open(offers) ? all : some,
                                                     std::memory_order_release);
  };
  // Only then is this the calling thread, with no kernel that waits for it.
  if (feed.mode() != Feed::Mode::at_once) return open();
  feed.gpu().in_background(open);
  opening_.emplace();
}

bool CommState::is_opening() {
  if (!opening_) return false;
  const auto& reach = comm_.membership.segment().header().devices.lines[comm_.rank].reach;
  if (reach.load(std::memory_order_acquire) != DeviceFlags::Reach::unknown ||
      opening_->elapsed() > kLongestWaitForOpening)
    opening_.reset();
  return opening_.has_value();
}

void CommState::gather_offers(std::uint64_t digest) {
  // Its own comes last, apart from the output.
  constexpr std::size_t kBytes = sizeof(PeerMemory::Offer);
  const std::size_t ranks = comm_.topology.ranks();
  offers_.assign(ranks + 1, executor_->staging()->offer());
  auto* const bytes = reinterpret_cast<std::byte*>(offers_.data());
  setup_buffers_ = {{bytes + ranks * kBytes, kBytes, kBytes}, {bytes, kBytes, ranks * kBytes}};
  comm_.collectives.executor.start(comm_.collectives.selector.select({Collective::all_gather}, kBytes).staged,
                                   setup_buffers_, digest);
}

// The rank that comes to a call first decides for all, so that none has to wait for another.
CommState::Route CommState::route_of_next_call() {
  using enum DeviceFlags::Reach;
  DeviceFlags& flags = comm_.membership.segment().header().devices;
  bool all_reach_all = true;
  for (const DeviceFlags::Line& line : std::span(flags.lines).first(comm_.topology.ranks())) {
    const auto reach = line.reach.load(std::memory_order_acquire);
    if (reach == some) return Route::relayed;
    all_reach_all &= reach == all;
  }
  const std::uint64_t proposal = 2 * ++calls_ + (all_reach_all ? 1 : 0);
  std::uint64_t decided = flags.route.load(std::memory_order_acquire);
  while (decided % 2 == 0 && decided / 2 < calls_)
    if (flags.route.compare_exchange_weak(decided, proposal, std::memory_order_acq_rel)) decided = proposal;
  return decided % 2 != 0 && decided / 2 <= calls_ ? Route::direct : Route::undecided;
}

bool CommState::connect(Feed& feed, std::uint64_t digest, const Memory& ring) {
  if (route_.load(std::memory_order_acquire) == Route::undecided) {
    if (exchange_ == Exchange::none) {
      exchange_ = Exchange::offers;
      gather_offers(digest);
      return true;
    }
    if (exchange_ == Exchange::offers) {
      exchange_ = Exchange::over;
      open_offers(feed);
      // After this barrier, each rank has opened the offers or has waited for that.
      setup_buffers_ = {};
      comm_.collectives.executor.start(comm_.collectives.selector.select({}, 0).staged, setup_buffers_,
                                       digest);
      return true;
    }
    route_.store(route_of_next_call(), std::memory_order_release);
  }
  if (is_relayed_for_good()) kept_ring_ = ring;
  return false;
}

}  // namespace tutti::core::cuda
