#include "collective/executor.hpp"

#include <cstring>

namespace tutti::core {

namespace {

// Handing lines to the shared cache spares their reader a trip to this core. Longer runs would delay the
// post.
constexpr std::size_t kLongestDemotedCell = 2 * kKiB;

// About the time that a line needs to go to a distant core and back.
constexpr int kSpinsOnAFlag = 16;

constexpr std::size_t index_of(Store store) { return static_cast<std::size_t>(store); }

void copy_and_demote(std::byte* to, const std::byte* from, std::size_t bytes) {
  best_kernels().copy(to, from, bytes);
  demote(to, bytes);
}

Cursor first_round(const Choice& choice, Binding& binding, bool in_place) {
  if (choice.plan->outline.slices > 1) binding.in.stride = binding.out.stride = choice.geometry.block_bytes;
  return {in_place ? choice.plan_in_place : choice.plan, &binding, choice.geometry,
          choice.geometry.first_offset()};
}

}  // namespace

Executor::Executor(const RankResources& resources, Watchdog& watchdog)
    : segment_(resources.membership->segment()),
      layout_{resources.membership->rank(), resources.topology.cluster, segment_.region_bytes(),
              resources.topology.crowded() ? 0 : kLongestDemotedCell},
      rank_state_(segment_.rank_state(layout_.rank)),
      region_(segment_.region(layout_.rank)),
      watchdog_(watchdog),
      kernels_(best_kernels()),
      neighbours_(resources.topology.neighbours(layout_.rank)),
      spins_(resources.topology.crowded() || resources.topology.networked() ? 0 : kSpinsOnAFlag),
      latency_probe_(segment_, layout_.rank,
                     resources.topology.caches.is_one_mesh() ? std::vector<int>() : neighbours_),
      core_mates_(segment_, layout_.rank, neighbours_),
      net_exchange_(resources.network.get(), segment_.ranks()),
      split_steps_(resources.thread_pool, kernels_),
      spares_(std::in_place, share_of_staging(resources.topology.staging_bytes)),
      bases_(peer_base(segment_.ranks(), Space::in)),
      copies_{kernels_.copy, kernels_.copy_from_memory, kernels_.streaming_copy, kernels_.copy,
              copy_and_demote},
      sources_(segment_.ranks()),
      weights_(segment_.ranks()),
      reduction_{.sources = {},
                 .weights = weights_.data(),
                 .divisor = static_cast<std::uint32_t>(segment_.ranks())} {
  bases_[kSpareBase] = spares_->data();
  streams_[index_of(Store::streaming)] = true;
}

void Executor::bind(BoundRound& round, const Cursor& cursor) {
  const Outline& outline = cursor.plan->outline;
  // A rank may have a few more than the outline says.
  if (const std::size_t bytes = cursor.plan->spares * cursor.geometry.cell_bytes; bytes > spares_->size())
    bases_[kSpareBase] = spares_.emplace(bytes).data();
  round.plan = cursor.plan;
  round.slots = segment_.slots(outline.pool);
  round.arithmetic = cursor.binding->arithmetic;
  round.kernel = round.arithmetic.own_kernel != nullptr
                     ? round.arithmetic.own_kernel
                     : kernels_.reduce(round.arithmetic.type, round.arithmetic.op);
  round.short_sum = kernels_.short_sums[round.arithmetic.type];
  round.route = outline.route;
  round.pool = outline.pool;
  round.everyone_hears_everyone = outline.everyone_hears_everyone;
  round.streams_to_far_peers = cursor.geometry.streams_to_far_peers;
  round.splits_steps = cursor.geometry.is_worth_threads && split_steps_.has_threads();
  round.omits_empty_messages = cursor.binding->omits_empty_messages;
  round.is_last = cursor.is_last_round();
  round.ends_plainly = round.is_last && outline.route != Route::window && !net_exchange_.has_network();
}

BoundRound Executor::bind(const Choice& choice, Binding& binding, bool in_place) {
  BoundRound round;
  const Cursor cursor = first_round(choice, binding, in_place);
  bind(round, cursor);
  for (const int lap : {0, 1}) round.by_lap[lap].bind(cursor, lap, layout_);
  round.tag = choice.tag;
  return round;
}

void Executor::start(const Choice& choice, Binding& binding, std::uint64_t digest, bool in_place) {
  cursor_ = first_round(choice, binding, in_place);
  digest_ = digest + choice.tag;
  ++round_;
  step_ = nullptr;
}

[[gnu::noinline]] void Executor::bind_next_round() {
  bind(cursors_round_, cursor_);
  const auto lap = static_cast<int>(cursors_round_.slots.lap(round_));
  cursors_round_.by_lap[lap].bind(cursor_, lap, layout_);
  enter(cursors_round_, round_, cursor_.binding->in.base, cursor_.binding->out.base);
}

[[gnu::noinline]] void Executor::prepare_cells() {
  // The flag comes back from its readers while the cells are being filled.
  if (current_->pool == Pool::exchange) prefetch_for_writing(own_flag_);
  if (!current_->streams_to_far_peers) return;
  const bool streams = latency_probe_.peers_are_far();
  streams_[index_of(Store::for_far_readers)] = streams;
  copies_[index_of(Store::for_far_readers)] = streams ? kernels_.streaming_copy : kernels_.copy;
}

inline void Executor::copy(const BoundStep& step) {
  const BoundOperand* const operands = step.operands;
  const std::byte* const from = address(operands[step.destinations]);
  const auto copy_to = [&](const BoundOperand& destination) {
    std::byte* const to = address(destination);
    const CopyKernel kernel = copies_[index_of(destination.store)];
    if (to != from)
      current_->splits_steps ? split_steps_.copy(kernel, to, from, step.bytes) : kernel(to, from, step.bytes);
  };
  copy_to(operands[0]);
  if (step.destinations > 1) copy_to(operands[1]);
}

inline void Executor::reduce(const BoundStep& step) {
  const BoundOperand* operand = step.operands;
  reduction_.sources = {sources_.data(), step.sources};
  reduction_.bytes = step.bytes;
  reduction_.streaming = streams_[index_of(operand->store)];
  reduction_.out = address(*operand++);
  reduction_.second_out = step.destinations > 1 ? address(*operand++) : nullptr;
  for (const std::byte*& source : std::span(sources_.data(), step.sources)) source = address(*operand++);
  if (current_->splits_steps) [[unlikely]]
    split_steps_.reduce(current_->kernel, reduction_, current_->arithmetic, step,
                        current_->plan->summands_of(step));
  else if (step.whole) [[likely]]
    current_->kernel(reduction_);
  else
    partial_sums_.reduce(reduction_, current_->arithmetic, current_->plan->summands_of(step), !step.partial);
}

[[gnu::noinline]] bool Executor::look_for_releases(std::uint64_t lag) {
  std::uint64_t lowest = round_ - 1;
  for (const int peer : neighbours_) {
    const std::uint64_t released = segment_.rank_state(peer).released.load(std::memory_order_acquire);
    if (released + lag < round_) {
      blocker_ = peer;
      // Each look takes the line from a rank that is about to write it again.
      for (int pause = 0; pause < spins_ / 2; ++pause) relax_while_spinning();
      return false;
    }
    lowest = std::min(lowest, released);
  }
  released_by_all_ = lowest;
  return true;
}

inline void Executor::post(int stage) {
  Flag& own = *own_flag_;
  own.digest.store(digest_, std::memory_order_relaxed);
  own.stamp.store(stamp(stage), std::memory_order_release);
  rank_state_.posted.notify();
  // A sender that waits for nobody posts again before a line could arrive, so it looks two rounds ahead.
  if (!current_->everyone_hears_everyone) reclaim_flag(round_ + 2);
}

inline bool Executor::has_posted(const BoundStep& wait) {
  const Flag& theirs = flag_beside(*own_flag_, wait);
  if (theirs.stamp.load(std::memory_order_acquire) < stamp(wait.number)) return false;
  if (theirs.digest.load(std::memory_order_relaxed) != digest_) [[unlikely]]
    report_disagreement(wait.peer);
  return true;
}

[[gnu::always_inline]] inline void Executor::post_release() {
  const std::uint64_t round = round_;
  const BoundRound& ended = *current_;
  RankState& own = rank_state_;
  if (ended.everyone_hears_everyone) {
    // A rank that has posted in this round has released the one before.
    released_by_all_ = round - 1;
    if (ended.route == Route::line) reclaim_flag(round + 1);
  } else {
    look_ahead();
  }
  own.released.store(round, std::memory_order_release);
  own.posted.notify();
}

// In a run of short calls with a root, the lines of the next rounds can travel meanwhile. The next call is
// taken to be like this one.
[[gnu::noinline]] void Executor::look_ahead() {
  if (std::exchange(latest_rooted_round_, round_) + 1 != round_) return;
  const BoundRound& round = *current_;
  const BoundStep* latest_wait = nullptr;
  const Flag& next_flag = region_.flags[(round_ + 1) % kFlagDepth];
  const std::byte* const next_slot = round.slots.slot(round_ + 1);
  for (const BoundStep& step : round.by_lap[round.slots.lap(round_)].steps()) {
    if (step.way == Way::wait) {
      // A sender that is not ahead would have to take the lines back.
      if (waited_in_ == round_) return;
      latest_wait = &step;
      __builtin_prefetch(&flag_beside(region_.flags[(round_ + 2) % kFlagDepth], step));
    }
    if (step.way != Way::copy || round.pool != Pool::short_slot) continue;
    const BoundOperand& to = step.operands[0];
    const BoundOperand& from = step.operands[step.destinations];
    if (from.base == kSlotBase && latest_wait != nullptr &&
        flag_beside(next_flag, *latest_wait).stamp.load(std::memory_order_relaxed) >=
            stamp(latest_wait->number) + (1U << kStageBits))
      for (std::size_t at = 0; at < step.bytes; at += kCacheLine)
        __builtin_prefetch(next_slot + from.offset + at);
    if (to.base == kSlotBase && released_by_all_ + round.slots.depth > round_)
      for (std::size_t at = 0; at < step.bytes; at += kCacheLine)
        prefetch_for_writing(next_slot + to.offset + at);
  }
}

[[gnu::always_inline]] inline Progress Executor::release() {
  if (!current_->ends_plainly) [[unlikely]]
    return release_with_care();
  post_release();
  return Progress::done;
}

[[gnu::noinline]] Progress Executor::release_with_care() {
  // A peer that failed has left the call, and may have changed its buffers while this rank read them.
  if (current_->route == Route::window) watchdog_.check();
  if (net_exchange_.was_used()) net_exchange_.end_round();
  post_release();
  if (current_->is_last) return Progress::done;
  watchdog_.check();
  cursor_.position = cursor_.next_position();
  ++round_;
  step_ = nullptr;
  return Progress::advanced;
}

[[gnu::noinline, gnu::cold]] void Executor::report_disagreement(int peer) {
  watchdog_.audit_with_records_of(peer);
  watchdog_.fail(
      {TUTTI_MISMATCH, fmt::format("ranks {} and {} chose different plans for one call, as happens "
                                   "if only one of them makes it on a CUDA stream",
                                   layout_.rank, peer)});
}

[[gnu::noinline]] bool Executor::use_network(const BoundStep& step) {
  const Direction direction =
      step.action == Action::send || step.action == Action::await_send ? Direction::out : Direction::in;
  if (step.action == Action::await_send || step.action == Action::await_recv) {
    if (net_exchange_.completed(direction, step.peer) >= step.number) return true;
    blocker_ = step.peer;
    return false;
  }
  if (step.bytes > 0) net_exchange_.add(direction, step.peer, {address(*step.operands), step.bytes});
  if (step.number == 0) net_exchange_.start(direction, step.peer, digest_, current_->omits_empty_messages);
  return true;
}

[[gnu::noinline]] bool Executor::pump() {
  try {
    return net_exchange_.pump();
  } catch (const NetExchange::Disagreement& disagreement) {
    report_disagreement(disagreement.peer);
  }
}

[[gnu::noinline]] Progress Executor::stop(const BoundStep* step) {
  const bool advanced = std::exchange(step_, step) != step;
  if (step->way == Way::wait) blocker_ = step->peer;
  awaited_ = stamp(step->way == Way::wait ? step->number : 0);
  return (net_exchange_.is_busy() && pump()) || advanced ? Progress::advanced : Progress::blocked;
}

// Ranks in step miss each other by less than it takes to leave this loop and come back.
[[gnu::noinline]] bool Executor::will_post_soon(const BoundStep& wait) {
  waited_in_ = round_;
  for (int spin = 0; spin < spins_ && &wait != step_; ++spin) {
    relax_while_spinning();
    if (has_posted(wait)) return true;
  }
  return false;
}

// Returns whether the step is done.
[[gnu::noinline]] bool Executor::run_long_step(const BoundStep& step) {
  if (step.way == Way::network) return use_network(step);
  if (step.way == Way::copy) copy(step);
  if (step.way == Way::reduce) reduce(step);
  return true;
}

// The ways stand in the order in which a short call takes them, which costs half as much as a switch.
Progress Executor::run_steps() {
  for (const BoundStep* step = step_;;) {
    if (step->way == Way::acquire) [[likely]] {
      if (!acquire(step->number)) [[unlikely]]
        return stop(step);
      ++step;
    }
    if (step->way == Way::short_copy) [[likely]] {
      std::byte* const to = address(step->operands[0]);
      const std::byte* const from = address(step->operands[1]);
      if (to != from) std::memcpy(to, from, step->bytes);
      ++step;
    }
    if (step->way == Way::post) [[likely]] {
      post(step->number);
      ++step;
    }
    if (step->way == Way::wait) [[likely]] {
      if (!has_posted(*step) && !will_post_soon(*step)) [[unlikely]]
        return stop(step);
      ++step;
    }
    if (step->way == Way::short_sum) [[likely]] {
      current_->short_sum(address(step->operands[0]), address(step->operands[1]), address(step->operands[2]),
                          step->bytes);
      ++step;
    }
    if (step->way == Way::release) [[likely]]
      return release();
    if (step->way > Way::release) {
      if (!run_long_step(*step)) return stop(step);
      ++step;
    }
  }
}

Progress Executor::conduct(DeviceExecutor& device) {
  if (step_ == nullptr) bind_next_round();
  for (const BoundStep* step = step_;; ++step) {
    if ((step->action == Action::acquire && !acquire(step->number)) ||
        (step->action == Action::wait && !has_posted(*step)) || !device.perform(*step, cursor_))
      return stop(step);
    if (step->action == Action::post) post(step->number);
    if (step->action == Action::release) return release();
  }
}

}  // namespace tutti::core
