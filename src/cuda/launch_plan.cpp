#include "cuda/launch_plan.hpp"

#include "cuda/comm_state.hpp"

namespace tutti::core::cuda {
namespace {

// What the threads of a block copy in one pass.
constexpr std::size_t kBytesPerBlock = 16 * kKiB;

// Ranks in other processes may share the GPU, and cannot be seen in its budget. A receive may wait for long,
// and so leaves more to others.
std::size_t most_blocks(const Gpu& gpu, int ranks_on_gpu, bool for_messages) {
  const unsigned share = gpu.multiprocessors() / std::max(ranks_on_gpu, 2);
  return std::min(share, for_messages ? std::max(gpu.multiprocessors() / 8, 2U) : kMostBlocks);
}

std::uint64_t identity_of(const StreamCall& call) { return call.comm()->membership.segment().header().nonce; }

}  // namespace

LaunchPlan::~LaunchPlan() {
  for (const auto& [gpu, plan] : gpus_)
    for (Page* page : plan.pages) gpu->pages().give_back(page);
}

void LaunchPlan::add(StreamCall& call, const Queue& queue) {
  const StreamCall::Needs needs = call.needs();
  GpuPlan& gpu = gpus_[queue.gpu];
  const auto [entry, is_new] = gpu.streams[queue.is_legacy() ? nullptr : queue.stream].try_emplace(
      {call.comm().get(), needs.is_message}, FeedPlan{queue});
  gpu.feeds += is_new ? 1 : 0;
  FeedPlan& feed = entry->second;
  feed.calls.push_back(&call);
  feed.bytes = std::max(feed.bytes, needs.bytes);
  feed.queue.holds_on_failure |= queue.holds_on_failure;
  if (first_ == nullptr) first_ = &call;
  is_mixed_ |= needs.is_message || identity_of(call) != identity_of(*first_);
}

bool LaunchPlan::take_pages() {
  constexpr std::size_t kMostInAGroup = CommandPages::kReserved / CommandPages::kLeastPerFeed;
  for (auto& [gpu, plan] : gpus_) {
    if (plan.feeds > kMostInAGroup)
      fail(TUTTI_UNSUPPORTED,
           "a group may use at most {} pairs of communicator and stream on one GPU; split it",
           kMostInAGroup / 2);
    plan.pages = gpu->pages().take(plan.feeds * CommandPages::kLeastPerFeed);
    if (plan.pages.empty()) return false;
  }
  return true;
}

// A kernel that waits is safe only if nothing that it needs can be queued behind it. That could happen to a
// rank with the same context, and to the work of another stream if one of the two is the legacy stream.
bool LaunchPlan::can_run_at_once(const GpuPlan& plan) {
  if (plan.streams.size() > 1 && plan.streams.contains(nullptr)) return false;
  for (const auto& [stream, feeds] : plan.streams)
    for (const auto& [key, feed] : feeds)
      if (feeds.size() > kMostFeeds || CommState::of(*key.first).may_share_context(*feed.queue.gpu))
        return false;
  return true;
}

Feed::Mode LaunchPlan::mode() const {
  if (gpus_.begin()->first->launches_block()) return Feed::Mode::in_parts_without_waits;
  if (std::ranges::all_of(gpus_, [](const auto& entry) { return can_run_at_once(entry.second); }))
    return Feed::Mode::at_once;
  return is_mixed_ ? Feed::Mode::in_parts_without_waits : Feed::Mode::in_parts;
}

void LaunchPlan::launch(Gpu& gpu, GpuPlan& plan, Feed::Mode mode) {
  const Gpu::Scope scope(gpu);
  for (const auto& [stream, planned] : plan.streams) {
    std::vector<std::shared_ptr<Feed>> feeds;
    const std::size_t offered = gpu.blocks().offer(stream) / planned.size();
    unsigned taken = 0;
    for (const auto& [key, feed] : planned) {
      const auto [comm, has_messages] = key;
      const std::size_t most = most_blocks(gpu, CommState::of(*comm).ranks_on(gpu), has_messages);
      const auto blocks = static_cast<unsigned>(
          std::max<std::size_t>(std::min({divide_up(feed.bytes, kBytesPerBlock), most, offered}), 1));
      taken += blocks;
      feeds.push_back(
          Feed::open(feed.queue, *comm, mode, blocks, static_cast<int>(feed.calls.size()), plan.pages));
      // An empty page tells messages that the stream has come to them.
      if (has_messages) feeds.back()->mark();
      for (StreamCall* call : feed.calls) call->attach(feeds.back());
    }
    const auto share = gpu.blocks().take(stream, taken);
    for (const auto& feed : feeds) feed->keep(share);
    if (mode == Feed::Mode::at_once) Feed::launch(feeds);
  }
}

bool LaunchPlan::launch() {
  if (!take_pages()) return false;
  const Feed::Mode chosen = mode();
  for (auto& [gpu, plan] : gpus_) launch(*gpu, plan, chosen);
  return true;
}

}  // namespace tutti::core::cuda
