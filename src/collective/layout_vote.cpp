#include "collective/layout_vote.hpp"

namespace tutti::core {
namespace {

// Votes resume at a multiple of this.
constexpr std::uint64_t kCallsPerPause = 4096;
// Shorter waits are for ranks that are a little late, and should not trouble all hosts.
constexpr Seconds kWaitBeforeAsking{0.005};

}  // namespace

LayoutVote::LayoutVote(CallContext& context)
    : context_(context),
      neighbours_(context.topology.neighbours(context.rank)),
      speaks_for_host_(context.topology.networked() && neighbours_.front() == context.rank) {}

void LayoutVote::make_steps() {
  std::vector<int> speakers;
  for (int rank = 0; rank < context_.topology.ranks(); ++rank)
    if (!context_.topology.shares_memory || context_.topology.cluster.local_rank(rank) == 0)
      speakers.push_back(rank);
  const std::size_t own = std::ranges::find(speakers, context_.rank) - speakers.begin();
  Transport& transport = context_.resources.network->transport();
  for (std::size_t distance = 1; distance < speakers.size(); distance *= 2) {
    const int ahead = speakers[(own + distance) % speakers.size()];
    const int behind = speakers[(own + speakers.size() - distance) % speakers.size()];
    steps_.push_back({ahead, behind, FramedLink<Offer>(transport.link(ahead, Lane::votes)),
                      FramedLink<Offer>(transport.link(behind, Lane::votes))});
  }
}

void LayoutVote::open(std::uint64_t call, Signature signature, std::uint64_t layout) {
  if (speaks_for_host_ && steps_.empty()) make_steps();
  call_ = call;
  place_ = place_of(signature);
  tag_ = mix(mix(mix(layout, call), signature.details()), signature.count()) | 1;
  agreeing_neighbours_ = agreeing_steps_ = offered_steps_ = 0;
  is_lost_ = false;
  RankState& own = state_of(context_.rank);
  own.layout_tag.store(tag_, std::memory_order_release);
  own.voted_in.store(call, std::memory_order_release);
}

std::optional<bool> LayoutVote::ask_neighbours() {
  for (; agreeing_neighbours_ < neighbours_.size(); ++agreeing_neighbours_) {
    blocker_ = neighbours_[agreeing_neighbours_];
    const RankState& peer = state_of(blocker_);
    if (peer.calls.load(std::memory_order_acquire) < call_) return std::nullopt;
    // One that only sends may have had its "yes", and have gone on to the next vote.
    if (peer.layout_tag.load(std::memory_order_acquire) != tag_ &&
        peer.agreed_in.load(std::memory_order_acquire) != call_)
      return false;
  }
  return true;
}

std::optional<bool> LayoutVote::follow_first_rank() {
  blocker_ = neighbours_.front();
  const RankState& first = state_of(blocker_);
  const bool has_moved_on = first.layout_tag.load(std::memory_order_acquire) != tag_;
  if (first.agreed_in.load(std::memory_order_acquire) == call_) return true;
  return has_moved_on ? std::optional(false) : std::nullopt;
}

void LayoutVote::offer_up_to(std::size_t steps, std::uint64_t tag) {
  for (; offered_steps_ < steps; ++offered_steps_) steps_[offered_steps_].out.outgoing.push({call_, tag});
}

std::optional<bool> LayoutVote::ask_other_hosts() {
  for (; agreeing_steps_ < steps_.size(); ++agreeing_steps_) {
    Step& step = steps_[agreeing_steps_];
    offer_up_to(agreeing_steps_ + 1, tag_);
    const bool is_sent = step.out.flush();
    const Offer* offer = nullptr;
    while ((offer = step.in.read_header()) != nullptr && offer->call < call_) step.in.end_frame();
    if (offer != nullptr && offer->tag != tag_) return false;
    blocker_ = offer == nullptr ? step.behind : step.ahead;
    if (offer == nullptr || !is_sent) return std::nullopt;
    step.in.end_frame();
  }
  return true;
}

// A "no" only saves the others time, so it may stay queued. But a link that was left half connected would
// break.
bool LayoutVote::has_told_other_hosts() {
  offer_up_to(steps_.size(), kNo);
  bool are_connected = true;
  for (Step& step : steps_) {
    if (step.out.flush() || step.out.outgoing.moved_bytes() != 0 || context_.membership.is_gone(step.ahead) ||
        !step.out.link().fault().empty())
      continue;
    are_connected = false;
    blocker_ = step.ahead;
  }
  return are_connected;
}

std::optional<bool> LayoutVote::verdict() {
  if (!is_lost_) {
    std::optional<bool> verdict = ask_neighbours();
    if (verdict == true && context_.topology.networked())
      verdict = speaks_for_host_ ? ask_other_hosts() : follow_first_rank();
    if (!verdict) return std::nullopt;
    if (*verdict) return close(true);
    is_lost_ = true;
  }
  return has_told_other_hosts() ? std::optional(close(false)) : std::nullopt;
}

bool LayoutVote::close(bool verdict) {
  RankState& own = state_of(context_.rank);
  if (verdict)
    own.agreed_in.store(call_, std::memory_order_release);
  else
    own.layout_tag.store(kNo, std::memory_order_release);
  if (!context_.topology.networked()) return verdict;
  own.posted.notify();
  if (!verdict) paused_until_[place_] = round_up(call_ + 1, kCallsPerPause);
  return verdict;
}

bool LayoutVote::has_a_distant_rank_abstained() const {
  for (int rank = 0; rank < context_.topology.ranks(); ++rank) {
    const RankState& peer = state_of(rank);
    if (peer.calls.load(std::memory_order_acquire) >= call_ &&
        peer.voted_in.load(std::memory_order_acquire) != call_ &&
        peer.agreed_in.load(std::memory_order_acquire) != call_)
      return true;
  }
  return false;
}

Futex* LayoutVote::futex() const {
  return context_.topology.near(context_.rank, blocker_) ? &state_of(blocker_).posted : nullptr;
}

void LayoutVote::watch(std::vector<pollfd>& watched) const {
  for (const Step& step : steps_)
    if (!step.out.outgoing.empty()) step.out.link().watch(watched, POLLOUT);
  if (!is_lost_ && offered_steps_ > agreeing_steps_ && !steps_[agreeing_steps_].in.has_header())
    steps_[agreeing_steps_].in.watch(watched);
}

void LayoutVote::inspect(Seconds stalled) {
  if (!speaks_for_host_ || is_lost_) return;
  if (stalled > kWaitBeforeAsking) context_.watchdog.blame_finder().recent_ping();
  std::optional<std::string> fate;
  if (offered_steps_ > agreeing_steps_) {
    const Step& step = steps_[agreeing_steps_];
    fate = context_.watchdog.loss_of(blocker_, (step.in.has_header() ? step.out : step.in).link(), stalled);
  }
  // A rank that only sends may have done its part and left.
  is_lost_ = has_a_distant_rank_abstained();
  if (fate && !is_lost_) context_.watchdog.report_loss(blocker_, *fate);
}

}  // namespace tutti::core
