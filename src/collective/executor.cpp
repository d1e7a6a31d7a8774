#include "collective/executor.hpp"

namespace tutti::core {

namespace {

// Handing lines to the shared cache spares their reader a trip to this core. Longer runs would delay the
// post.
constexpr std::size_t kLongestDemotedCell = 2 * kKiB;

}  // namespace

Executor::Executor(const RankResources& resources, Watchdog& watchdog)
    : segment_(resources.membership->segment()),
      rank_(resources.membership->rank()),
      rank_state_(segment_.rank_state(rank_)),
      watchdog_(watchdog),
      kernels_(best_kernels()),
      neighbours_(resources.topology.neighbours(rank_)),
      demoted_bytes_(resources.topology.crowded() ? 0 : kLongestDemotedCell),
      latency_probe_(segment_, rank_,
                     resources.topology.caches.is_one_mesh() ? std::vector<int>() : neighbours_),
      net_exchange_(resources.network.get(), segment_.ranks()),
      spares_(share_of_staging(resources.topology.staging_bytes)),
      sources_(segment_.ranks()),
      peers_(segment_.ranks()),
      weights_(segment_.ranks()) {}

[[gnu::always_inline]] inline std::byte* Executor::address(const Place& place) const {
  if (place.space == Space::cell)
    return slots_ + place.rank * segment_.region_bytes() + place.block * cursor_.geometry.cell_bytes;
  if (place.space == Space::spare) return spares_.data() + place.block * cursor_.geometry.cell_bytes;
  if (place.rank == rank_) [[likely]]
    return cursor_.address(place);
  const PeerBuffers& peer = peers_[place.rank];
  const std::size_t slice_offset = outline().slices > 1 ? place.block * cursor_.geometry.block_bytes : 0;
  return (place.space == Space::in ? peer.in : peer.out) + slice_offset + cursor_.offset(place);
}

inline bool Executor::streams(const Place& destination) const {
  if (destination.space == Space::cell) return streams_cells_;
  return cursor_.geometry.beyond_cache && destination.space == Space::out &&
         !cursor_.binding->overwrites_input;
}

inline void Executor::copy(const Step& step) {
  const std::size_t bytes = cursor_.stored_length(step);
  if (bytes == 0) return;
  const Place* operands = operands_ + step.first_operand;
  const std::byte* from = address(operands[step.destinations]);
  for (const Place& destination : std::span(operands, step.destinations)) {
    std::byte* to = address(destination);
    if (to == from) continue;
    const CopyKernel kernel = streams(destination)            ? kernels_.streaming_copy
                              : cursor_.geometry.beyond_cache ? kernels_.copy_from_memory
                                                              : kernels_.copy;
    kernel(to, from, bytes);
    if (destination.space == Space::cell && outline().pool == Pool::exchange && bytes <= demoted_bytes_)
      demote(to, bytes);
  }
}

[[gnu::always_inline]] inline void Executor::reduce(const Step& step) {
  const std::size_t bytes = cursor_.length(step);
  if (bytes == 0) return;
  const Place* operands = operands_ + step.first_operand;
  for (std::size_t index = 0; index < step.sources; ++index)
    sources_[index] = address(operands[step.destinations + index]);
  const Reduction job{.sources = {sources_.data(), step.sources},
                      .out = address(operands[0]),
                      .second_out = step.destinations > 1 ? address(operands[1]) : nullptr,
                      .bytes = bytes,
                      .weights = weights_.data(),
                      .divisor = static_cast<std::uint32_t>(outline().ranks),
                      .streaming = streams(operands[0])};
  const Arithmetic arithmetic = cursor_.binding->arithmetic;
  if (step.whole) [[likely]]
    kernels_.reduce(arithmetic.type, arithmetic.op)(job);
  else
    partial_sums_.reduce(job, arithmetic, cursor_.plan->summands_of(step), !step.partial);
}

inline bool Executor::acquire(std::uint64_t lag) {
  if (released_by_all_ + lag >= round_) [[likely]]
    return true;
  std::uint64_t lowest = round_ - 1;
  for (const int peer : neighbours_) {
    const std::uint64_t released = segment_.rank_state(peer).released.load(std::memory_order_acquire);
    if (released + lag < round_) {
      blocker_ = peer;
      return false;
    }
    lowest = std::min(lowest, released);
  }
  released_by_all_ = lowest;
  return true;
}

inline void Executor::post(int stage) {
  Flag& own = flag(rank_);
  own.digest.store(digest_, std::memory_order_relaxed);
  own.stamp.store(stamp(stage), std::memory_order_release);
  rank_state_.posted.notify();
  // A sender that waits for nobody posts again before a line could arrive, so it looks two rounds ahead.
  if (!outline().everyone_hears_everyone) reclaim_flag(round_ + 2);
}

inline bool Executor::has_posted(int peer, int stage) {
  const Flag& theirs = flag(peer);
  if (theirs.stamp.load(std::memory_order_acquire) < stamp(stage)) {
    blocker_ = peer;
    return false;
  }
  if (theirs.digest.load(std::memory_order_relaxed) != digest_) [[unlikely]]
    report_disagreement(peer);
  return true;
}

[[gnu::always_inline]] inline Progress Executor::release() {
  // A peer that failed has left the call, and may have changed its buffers while this rank read them.
  if (outline().route == Route::window) watchdog_.check();
  if (net_exchange_.was_used()) net_exchange_.end_round();
  rank_state_.released.store(round_, std::memory_order_release);
  rank_state_.posted.notify();
  if (outline().everyone_hears_everyone) {
    // A rank that has posted in this round has released the one before.
    released_by_all_ = round_ - 1;
    if (outline().route == Route::line) reclaim_flag(round_ + 1);
  }
  if (!cursor_.advance()) return Progress::done;
  watchdog_.check();
  begin_round();
  return Progress::advanced;
}

void Executor::report_disagreement(int peer) {
  watchdog_.audit_with_records_of(peer);
  watchdog_.fail(
      {TUTTI_MISMATCH, fmt::format("ranks {} and {} chose different plans for one call, as happens "
                                   "if only one of them makes it on a CUDA stream",
                                   rank_, peer)});
}

[[gnu::noinline]] bool Executor::use_network(const Step& step) {
  const Direction direction =
      step.action == Action::send || step.action == Action::await_send ? Direction::out : Direction::in;
  if (step.action == Action::await_send || step.action == Action::await_recv) {
    if (net_exchange_.completed(direction, step.peer) >= step.number) return true;
    blocker_ = step.peer;
    return false;
  }
  const std::size_t bytes = step.sources + step.destinations > 0 ? cursor_.stored_length(step) : 0;
  if (bytes > 0) net_exchange_.add(direction, step.peer, {address(operands_[step.first_operand]), bytes});
  if (step.number == 0) net_exchange_.start(direction, step.peer, digest_);
  return true;
}

[[gnu::noinline]] bool Executor::pump() {
  try {
    return net_exchange_.pump();
  } catch (const NetExchange::Disagreement& disagreement) {
    report_disagreement(disagreement.peer);
  }
}

Progress Executor::progress() {
  for (const Step* const first = step_;; ++step_) {
    const Step& step = *step_;
    switch (step.action) {
      case Action::acquire:
        if (acquire(step.number)) break;
        return stop(step_ != first);
      case Action::wait:
        if (has_posted(step.peer, step.number)) break;
        return stop(step_ != first);
      case Action::copy: copy(step); break;
      case Action::reduce: reduce(step); break;
      case Action::post: post(step.number); break;
      case Action::release: return release();
      default:
        if (use_network(step)) break;
        return stop(step_ != first);
    }
  }
}

Progress Executor::conduct(DeviceExecutor& device) {
  for (const Step* const first = step_;; ++step_) {
    const Step& step = *step_;
    if ((step.action == Action::acquire && !acquire(step.number)) ||
        (step.action == Action::wait && !has_posted(step.peer, step.number)))
      return stop(step_ != first);
    device.perform(step, cursor_);
    if (step.action == Action::post) post(step.number);
    if (step.action == Action::release) return release();
  }
}

}  // namespace tutti::core
