// Writes the steps of one rank, once lowering has placed every value.
#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.hpp"
#include "plan/lowering.hpp"

namespace tutti::core {
namespace {

using ByLap = std::array<Place, 2>;

// Stage 1 announces a rank's inputs, and each later stage the results of one phase.
constexpr int stage_after(int phase) { return phase + 2; }

// What one rank has to do with a phase.
struct PhaseWork {
  struct PeerRead {
    Value source;
    Value reader;
  };

  std::vector<Value> own;
  // Its values that other ranks read in the phase.
  std::vector<PeerRead> peer_reads;
};

// The inputs, and then each phase.
using RankWork = std::vector<PhaseWork>;

std::vector<RankWork> work_of_ranks(const Lowering& lowering, int first_rank, int end_rank) {
  const Schedule& schedule = lowering.schedule();
  std::vector<RankWork> by_rank(end_rank - first_rank, RankWork(schedule.phases() + 1));
  const auto work_in = [&](int rank, int phase) {
    return rank >= first_rank && rank < end_rank ? &by_rank[rank - first_rank][phase + 1] : nullptr;
  };
  for (Value value = 0; value < schedule.transfers().size(); ++value) {
    const Transfer& transfer = schedule[value];
    if (PhaseWork* maker = work_in(transfer.to.rank, transfer.phase)) maker->own.push_back(value);
    for (const Value source : schedule.sources(transfer)) {
      const int holder = schedule[source].to.rank;
      if (PhaseWork* owner = holder == transfer.to.rank ? nullptr : work_in(holder, transfer.phase))
        owner->peer_reads.push_back({source, value});
    }
  }
  return by_rank;
}

class Writer {
 public:
  Writer(const Lowering& lowering, RankWork work, int rank, bool in_place)
      : lowering_(lowering),
        work_(std::move(work)),
        schedule_(lowering.schedule()),
        meaning_(schedule_.meaning()),
        rank_(rank),
        in_place_(in_place),
        peers_(schedule_.ranks()) {
    plan_.outline = lowering.outline();
  }

  Plan write() && {
    signal(Action::acquire, depth_of(plan_.outline.pool));
    share_inputs();
    for (int phase = 0; phase < schedule_.phases(); ++phase) {
      start_messages(phase);
      run_phase(phase);
    }
    if (plan_.outline.route == Route::window) wait_for_readers();
    for (int peer = 0; peer < schedule_.ranks(); ++peer) await_send(peer, peers_[peer].sends);
    signal(Action::release, 0);
    return std::move(plan_);
  }

 private:
  struct Peer {
    int awaited_stage = 0;
    int sends = 0;
    int awaited_sends = 0;
    int receives = 0;
    int awaited_receives = 0;
  };
  struct Part {
    int peer;
    Value value;
    ByLap place;
  };
  struct PendingSend {
    int peer;
    int message;
  };
  using Address = std::tuple<Space, int, int>;

  // Inputs are staged before anything is written, which is what makes working in place safe.
  void share_inputs() {
    bool shared = false;
    for (const Value value : work_in(Transfer::kBeforeTheCall).own) {
      const Place place = schedule_[value].to;
      const Lowering::Use& use = lowering_.use(value);
      shared |= use.near_readers > 0;
      if (use.staged) copy(value, use.cell, {place, place});
      if (use.spare && in_place_) copy(value, home(value), {place, place});
    }
    if (shared) signal(Action::post, stage_after(Transfer::kBeforeTheCall));
  }

  // Nothing here waits for this phase of a peer, so no two ranks can wait for each other's receives.
  void start_messages(int phase) {
    std::vector<Part> outgoing;
    std::vector<Part> incoming;
    for (const auto [source, reader] : work_in(phase).peer_reads)
      if (lowering_.is_far(source, schedule_[reader]))
        outgoing.push_back({holder(reader), source, home(source)});
    for (const Value value : work_in(phase).own) {
      const Transfer& transfer = schedule_[value];
      for (std::size_t index = 0; index < transfer.source_count; ++index)
        if (const Value source = schedule_.sources(transfer)[index]; lowering_.is_far(source, transfer))
          incoming.push_back(
              {holder(source), source, transfer.reduces ? operand(transfer, index) : home(value)});
    }
    start(Action::send, outgoing);
    for (const Part& part : incoming) make_writable(part.place[0]);
    start(Action::recv, incoming);
  }

  // All that goes to one peer in a phase is one message.
  void start(Action action, std::vector<Part>& parts) {
    std::ranges::stable_sort(parts, {}, [&](const Part& part) { return distance(part.peer); });
    for (auto part = parts.begin(); part != parts.end(); ++part) {
      const bool continues = part + 1 != parts.end() && part[1].peer == part->peer;
      int& messages = action == Action::send ? peers_[part->peer].sends : peers_[part->peer].receives;
      if (meaning_.moves_data()) {
        begin_move(action, part->value);
        plan_.steps.back().peer = static_cast<std::uint16_t>(part->peer);
        plan_.steps.back().number = continues ? 1 : 0;
        action == Action::send ? add_source(part->place, part->value) : add_destination(part->place);
        if (action == Action::send)
          pending_sends_.emplace(address_of(part->place[0]), PendingSend{part->peer, messages + 1});
      } else if (!continues) {
        signal(action, 0, part->peer);
      }
      if (!continues) ++messages;
    }
  }

  void run_phase(int phase) {
    std::vector<Value>& own = work_in(phase).own;
    // Local work hides the wait for flags and messages, and starting at the next rank spreads the readers.
    std::ranges::stable_sort(own, {}, [&](Value value) {
      const auto sources = schedule_.sources(schedule_[value]);
      const auto is_far = [&](Value source) { return lowering_.is_far(source, schedule_[value]); };
      return std::pair(std::ranges::any_of(sources, is_far), distance(holder(sources.front())));
    });

    bool shared = false;
    for (const Value value : own) {
      const auto sources = schedule_.sources(schedule_[value]);
      // A barrier's sources have no order, so it too starts at the next rank.
      const std::size_t first = meaning_.moves_data() ? 0 : rank_;
      for (std::size_t index = 0; index < sources.size(); ++index) {
        const Value source = sources[(first + index) % sources.size()];
        if (lowering_.is_far(source, schedule_[value]))
          await_receive(holder(source));
        else
          wait_for(holder(source), stage_after(schedule_[source].phase));
      }
      if (meaning_.moves_data()) make(value);
      shared |= lowering_.use(value).near_readers > 0;
    }
    if (shared) signal(Action::post, stage_after(phase));
  }

  void make(Value value) {
    const Transfer& transfer = schedule_[value];
    const auto sources = schedule_.sources(transfer);
    const Lowering::Use& use = lowering_.use(value);
    const bool has_second_home = use.staged && transfer.to.space == Space::out;
    if (!transfer.reduces && lowering_.is_far(sources.front(), transfer)) {
      if (has_second_home) copy(value, use.cell, home(value));
      return;
    }
    // In place such a copy is skipped, and otherwise the two do not overlap.
    if (transfer.reduces || address_of(home(value)[0]) != address_of(operand(transfer, 0)[0]))
      make_writable(home(value)[0]);
    begin_move(transfer.reduces ? Action::reduce : Action::copy, value);
    add_destination(home(value));
    if (has_second_home) add_destination(use.cell);
    for (std::size_t index = 0; index < sources.size(); ++index)
      add_source(operand(transfer, index), sources[index]);
    plan_.steps.back().whole = transfer.reduces && is_whole_reduction(plan_, plan_.steps.back());
  }

  // A rank may not leave while peers still read its buffers.
  void wait_for_readers() {
    const int last_stage = stage_after(schedule_.phases() - 1);
    bool has_read_peers = false;
    std::vector<int> readers;
    for (const PhaseWork& phase : work_) {
      for (const Value value : phase.own)
        for (const Value source : schedule_.sources(schedule_[value]))
          has_read_peers |= holder(source) != rank_ && !lowering_.use(source).staged;
      for (const auto [source, reader] : phase.peer_reads)
        if (!lowering_.use(source).staged) readers.push_back(holder(reader));
    }
    if (has_read_peers) signal(Action::post, last_stage);
    for (const int peer : readers) wait_for(peer, last_stage);
  }

  PhaseWork& work_in(int phase) { return work_[phase + 1]; }
  int holder(Value value) const { return schedule_[value].to.rank; }
  int distance(int peer) const { return (peer + schedule_.ranks() - rank_) % schedule_.ranks(); }

  // Where a value's own rank finds it.
  ByLap home(Value value) const {
    const Lowering::Use& use = lowering_.use(value);
    Place place = schedule_[value].to;
    if (use.spare && (in_place_ || !place.is_buffer())) place = {Space::spare, place.rank, *use.spare};
    return place.space == Space::scratch ? use.cell : ByLap{place, place};
  }

  ByLap operand(const Transfer& transfer, std::size_t index) const {
    const Value source = schedule_.sources(transfer)[index];
    if (lowering_.is_far(source, transfer)) {
      const Place landing = meaning_.moves_data() ? lowering_.landing(transfer, index) : Place{};
      return {landing, landing};
    }
    return holder(source) != rank_ && lowering_.use(source).staged ? lowering_.use(source).cell
                                                                   : home(source);
  }

  // Equal for two places of this rank if they may be the same memory.
  Address address_of(Place place) const {
    if (place.space != Space::in || lowering_.has_in_place_variant())
      return {place.space, place.block, place.piece};
    const Alias alias = meaning_.alias(rank_);
    return {Space::out, place.block - alias.in + alias.out, place.piece};
  }

  void make_writable(Place place) {
    if (place.space == Space::cell) return;
    const auto [first, end] = pending_sends_.equal_range(address_of(place));
    for (auto entry = first; entry != end; ++entry) await_send(entry->second.peer, entry->second.message);
    pending_sends_.erase(first, end);
  }

  void wait_for(int peer, int stage) {
    if (peer != rank_) raise(peers_[peer].awaited_stage, stage, Action::wait, peer);
  }
  void await_send(int peer, int message) {
    raise(peers_[peer].awaited_sends, message, Action::await_send, peer);
  }
  void await_receive(int peer) {
    raise(peers_[peer].awaited_receives, peers_[peer].receives, Action::await_recv, peer);
  }

  void raise(int& known, int number, Action action, int peer) {
    if (known >= number) return;
    known = number;
    signal(action, number, peer);
  }

  void signal(Action action, int number, int peer = 0) {
    Step& step = plan_.steps.emplace_back();
    step.action = action;
    step.number = static_cast<std::uint16_t>(number);
    step.peer = static_cast<std::uint16_t>(peer);
  }

  void copy(Value value, const ByLap& to, const ByLap& from) {
    begin_move(Action::copy, value);
    add_destination(to);
    add_source(from, value);
  }

  void begin_move(Action action, Value value) {
    const Place origin = schedule_[value].origin;
    const Space any_buffer = meaning_.in.exists_on(rank_, schedule_.root()) ? Space::in : Space::out;
    Step& step = plan_.steps.emplace_back();
    step.action = action;
    step.extent = lowering_.measure_of(origin, rank_).value_or(Place(any_buffer, rank_, 0, origin.piece));
    step.partial = schedule_.is_partial(schedule_[value]);
    step.first_operand = static_cast<std::uint32_t>(plan_.summands.size());
  }

  void add_destination(const ByLap& place) {
    ++plan_.steps.back().destinations;
    add_operand(place, 0);
  }

  void add_source(const ByLap& place, Value value) {
    ++plan_.steps.back().sources;
    add_operand(place, schedule_[value].summands > 1 ? kPartialSum : schedule_[value].origin.rank);
  }

  void add_operand(const ByLap& place, std::uint16_t summand) {
    for (const int lap : {0, 1}) plan_.operands[lap].push_back(place[lap]);
    plan_.summands.push_back(summand);
  }

  const Lowering& lowering_;
  RankWork work_;
  const Schedule& schedule_;
  const Meaning& meaning_;
  int rank_;
  bool in_place_;
  std::vector<Peer> peers_;
  // The places that sends may still be reading.
  std::multimap<Address, PendingSend> pending_sends_;
  Plan plan_;
};

}  // namespace

std::vector<Plan> Lowering::plans_for(int first_rank, int end_rank, bool in_place) const {
  // A rank sends a peer at most one message in a phase, so the limit on stages covers their numbers too.
  if (!outline_.is_addressable() || stage_after(schedule_.phases() - 1) > kMaxStage)
    fail(TUTTI_UNSUPPORTED, "a plan for {} on {} ranks has more blocks or phases than its steps can number",
         schedule_.meaning().name, outline_.ranks);
  std::vector<RankWork> by_rank = work_of_ranks(*this, first_rank, end_rank);
  std::vector<Plan> plans;
  for (int rank = first_rank; rank < end_rank; ++rank)
    plans.push_back(Writer(*this, std::move(by_rank[rank - first_rank]), rank, in_place).write());
  return plans;
}

}  // namespace tutti::core
