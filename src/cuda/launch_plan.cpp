#include "cuda/launch_plan.hpp"

#include "cuda/comm_state.hpp"

namespace tutti::core::cuda {
namespace {

// What the threads of a block copy in one pass.
constexpr std::size_t kBytesPerBlock = 16 * kKiB;

// The blocks of a feed wait for each other and for peers, so all must run at once, beside those of other
// calls and of the other ranks on this GPU. A multiprocessor holds two.
unsigned blocks_for(std::size_t bytes, const Gpu& gpu, int ranks_on_gpu, std::size_t feeds) {
  const std::size_t most =
      std::min<std::size_t>(gpu.multiprocessors() / std::max(ranks_on_gpu, 2), kMostBlocks);
  return std::max<std::size_t>(std::min(divide_up(bytes, kBytesPerBlock), most / feeds), 1);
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
  calls_.push_back(&call);
  is_mixed_ |= needs.is_message || identity_of(call) != identity_of(*calls_.front());
}

bool LaunchPlan::take_pages() {
  constexpr std::size_t kMostInAGroup = CommandPages::kReserved / Feed::kLeastPages;
  for (auto& [gpu, plan] : gpus_) {
    if (plan.feeds > kMostInAGroup)
      fail(TUTTI_UNSUPPORTED,
           "a group may use at most {} pairs of communicator and stream on one GPU; split it",
           kMostInAGroup / 2);
    plan.pages = gpu->pages().take(plan.feeds * Feed::kLeastPages);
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
  if (std::ranges::all_of(gpus_, [](const auto& entry) { return can_run_at_once(entry.second); }))
    return Feed::Mode::at_once;
  return is_mixed_ ? Feed::Mode::in_parts_without_waits : Feed::Mode::in_parts;
}

void LaunchPlan::launch(Gpu& gpu, GpuPlan& plan, Feed::Mode mode) {
  const Gpu::Scope scope(gpu);
  for (const auto& [stream, planned] : plan.streams) {
    std::vector<std::shared_ptr<Feed>> feeds;
    for (const auto& [key, feed] : planned) {
      const auto [comm, has_messages] = key;
      const int ranks = CommState::of(*comm).ranks_on(gpu);
      const unsigned blocks = blocks_for(feed.bytes, gpu, ranks, divide_up(plan.feeds, ranks));
      feeds.push_back(
          Feed::open(feed.queue, *comm, mode, blocks, static_cast<int>(feed.calls.size()), plan.pages));
      // An empty page tells messages that the stream has come to them.
      if (has_messages) feeds.back()->mark();
      for (StreamCall* call : feed.calls) call->attach(feeds.back());
    }
    if (mode == Feed::Mode::at_once) Feed::launch(feeds);
  }
}

bool LaunchPlan::launch() {
  if (!take_pages()) return false;
  for (StreamCall* call : calls_) call->prepare_launch();
  const Feed::Mode chosen = mode();
  for (auto& [gpu, plan] : gpus_) launch(*gpu, plan, chosen);
  return true;
}

}  // namespace tutti::core::cuda
