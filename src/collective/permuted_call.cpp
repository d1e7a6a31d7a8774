#include "collective/permuted_call.hpp"

namespace tutti::core {
namespace {

// Up to this length, copying costs less than a vote. That takes a trip over the network, or a context switch
// for each rank. With a root it also keeps the senders from running ahead, and most ranks copy only once.
std::size_t longest_copy(const Topology& topology, bool has_root) {
  if (topology.ranks() == 1) return 0;
  if (topology.networked()) return (has_root ? 128 : 64) * kKiB;
  if (topology.crowded()) return (has_root ? 64 : 16) * kKiB;
  return (has_root ? 16 : 1) * kKiB;
}

}  // namespace

PermutedCall::PermutedCall(Engine& engine, const PermutedArguments& arguments)
    : Call(engine.context),
      engine_(engine),
      permutation_(arguments.axes, arguments.axis_count, element_size(arguments.type)),
      call_(engine, {arguments.routine, arguments.data, arguments.data, permutation_.elements(),
                     arguments.type, arguments.op, arguments.root}),
      data_(static_cast<std::byte*>(arguments.data)) {}

bool PermutedCall::is_worth_a_vote() {
  const CheckedCall& call = call_.checked();
  return call.longest_block >
             longest_copy(context_.topology, call.signature.routine() != Routine::all_reduce) &&
         engine_.layout_vote.is_worth_holding(call_.ticket() + 1, call.signature);
}

void PermutedCall::enter() {
  if (permutation_.is_row_major() || !is_worth_a_vote()) {
    call_.enter();
    return start(!permutation_.is_row_major());
  }
  engine_.layout_vote.open(call_.ticket() + 1, call_.checked().signature, permutation_.hash());
  call_.enter();
  call_.wake_voters();
  phase_ = Phase::voting;
}

void PermutedCall::start(bool needs_copy) {
  if (needs_copy) {
    CheckedCall& call = call_.checked();
    Binding& binding = call.binding;
    std::byte* const copy = scratch_.allocate(call.longest_block);
    const bool reads = binding.in.reach != 0;
    if (reads) permutation_.pack(binding.in.base = copy, data_);
    if (binding.out.reach != 0) {
      binding.out.base = copy;
      // The root of a broadcast may have memory that cannot be written.
      if (!reads || call.signature.routine() != Routine::broadcast) result_ = copy;
    }
  }
  stall_timer_.reset();
  phase_ = Phase::running;
  call_.start();
}

Progress PermutedCall::progress() {
  if (phase_ == Phase::queued) {
    context_.watchdog.check();
    if (!call_.has_turn()) return call_.await_turn();
  }
  try {
    const Phase before = phase_;
    if (phase_ == Phase::queued) enter();
    if (phase_ == Phase::voting) {
      const int awaited = blocker();
      const std::optional<bool> are_alike = engine_.layout_vote.verdict();
      if (!are_alike)
        return phase_ == before && blocker() == awaited ? Progress::blocked : Progress::advanced;
      start(!*are_alike);
    }
    const Progress progress = call_.advance();
    if (progress != Progress::done) return phase_ == before ? progress : Progress::advanced;
  } catch (...) {
    context_.watchdog.fail_with_current_error();
  }
  // The next call may read the array.
  if (result_ != nullptr) permutation_.unpack(data_, result_);
  context_.sequencer.end(call_.ticket());
  return Progress::done;
}

void PermutedCall::inspect(Seconds stalled) {
  if (phase_ != Phase::voting) return call_.inspect(stalled);
  Watchdog& watchdog = context_.watchdog;
  try {
    engine_.layout_vote.inspect(stalled);
    watchdog.inspect_collective(stalled, engine_.executor.round() + 1);
    watchdog.inspect_host_of(blocker(), stalled);
    if (!stall_timer_) stall_timer_.emplace();
    stall_timer_->keep(watchdog, stalled, watchdog.timeout(),
                       [&] { return watchdog.blame_finder().stall_cause_of_collective(blocker()); });
  } catch (...) {
    watchdog.fail_with_current_error();
  }
}

}  // namespace tutti::core
