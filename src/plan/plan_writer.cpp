// Writes the steps of one rank: it gives its private blocks their spares, and adds the flags and the
// messages.
#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/error.hpp"
#include "plan/lowered.hpp"

namespace tutti::core {
namespace {

using Block = RankSchedule::Block;
using Source = RankSchedule::Source;
constexpr std::uint32_t kNone = RankSchedule::kNone;

// Stage 1 announces a rank's inputs, and each later stage the results of one phase.
constexpr int stage_after(int phase) { return phase + 1; }

// Indexes into a list of things that each have a phase.
class ByPhase {
 public:
  template <class Things>
  ByPhase(const Things& things, int phases) : starts_(phases + 3), indexes_(things.size()) {
    for (const auto& thing : things) ++starts_[thing.phase + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (std::uint32_t index = 0; index < things.size(); ++index)
      indexes_[starts_[things[index].phase + 1]++] = index;
  }

  std::span<std::uint32_t> operator[](int phase) {
    return std::span(indexes_).subspan(starts_[phase], starts_[phase + 1] - starts_[phase]);
  }

 private:
  std::vector<std::uint32_t> starts_;
  std::vector<std::uint32_t> indexes_;
};

template <class Range, class Key>
void sort_unless_sorted(Range&& range, Key key) {
  if (!std::ranges::is_sorted(range, {}, key)) std::ranges::stable_sort(range, {}, key);
}

class Writer {
 public:
  // With `copies_inputs`, it sends copies of its inputs over the network, and may receive over the originals.
  Writer(const Lowered& lowered, const RankSchedule& part, int rank, bool copies_inputs)
      : part_(part),
        topology_(lowered.topology()),
        meaning_(lowered.meaning()),
        rank_(rank),
        copies_inputs_(copies_inputs),
        made_(part.blocks, part.phases),
        reads_(part.reads, part.phases),
        peers_(topology_.ranks()) {
    plan_.outline = lowered.outline();
  }

  Plan write() && {
    assign_spares();
    reserve();
    signal(Action::acquire, depth_of(plan_.outline.pool));
    for (int phase = 0; phase <= part_.phases; ++phase) {
      start_messages(phase);
      run_phase(phase);
    }
    if (plan_.outline.route == Route::window) wait_for_readers();
    for (int peer = 0; peer < topology_.ranks(); ++peer) await_send(peer, peers_[peer].sends);
    signal(Action::release, 0);
    return std::move(plan_);
  }

 private:
  struct Peer {
    std::uint16_t awaited_stage = 0;
    std::uint16_t sends = 0;
    std::uint16_t awaited_sends = 0;
    std::uint16_t receives = 0;
    std::uint16_t awaited_receives = 0;
  };
  // A block of a message: one that is sent, or a source of one that is made.
  struct Part {
    std::uint16_t peer;
    std::uint16_t source;
    std::uint32_t block;
  };
  struct PendingSend {
    std::uint16_t peer;
    std::uint16_t message;
    std::uint32_t earlier;
  };

  // A spare is free again after the phase that reads it last.
  void assign_spares() {
    std::vector<std::uint16_t> last_phases(part_.blocks.size());
    std::vector<bool> is_sent(part_.blocks.size());
    is_announced_.resize(part_.phases + 1);
    for (const RankSchedule::Read& read : part_.reads) {
      last_phases[read.block] = std::max(last_phases[read.block], read.phase);
      (is_far(read.reader) ? is_sent[read.block] : is_announced_[read.ready]) = true;
    }
    for (const Block& block : part_.blocks)
      for (const Source& source : part_.sources_of(block))
        if (source.holder == rank_)
          last_phases[source.index] = std::max(last_phases[source.index], block.phase);

    std::vector<int> free;
    std::vector<std::vector<int>> freed_after(part_.phases + 1);
    const auto take = [&](int last_phase) {
      if (free.empty()) free.push_back(plan_.spares++);
      freed_after[last_phase].push_back(free.back());
      free.pop_back();
      return freed_after[last_phase].back();
    };
    spares_.assign(part_.blocks.size(), -1);
    landings_.resize(meaning_.reduces ? part_.sources.size() : 0);
    for (int phase = 0; phase <= part_.phases && meaning_.moves_data(); ++phase) {
      for (const std::uint32_t index : made_[phase]) {
        const Block& block = part_.blocks[index];
        if (block.to.space == Space::in ? copies_inputs_ && is_sent[index]
                                        : !block.to.is_buffer() && block.cell == kNone)
          spares_[index] = take(std::max<int>(phase, last_phases[index]));
        for (std::uint32_t source = block.first_source;
             block.reduces && source < block.first_source + block.source_count; ++source)
          if (is_far(part_.sources[source].holder)) landings_[source] = take(phase);
      }
      free.insert(free.end(), freed_after[phase].begin(), freed_after[phase].end());
      freed_after[phase] = {};
    }
    if (plan_.spares > kMaxBlocks)
      fail(TUTTI_UNSUPPORTED, "a plan for {} on {} ranks has more blocks than its steps can number",
           meaning_.name, topology_.ranks());
  }

  // Generously, since pages that stay untouched cost nothing, while growing would copy them all.
  void reserve() {
    const std::size_t steps = 2 * (part_.reads.size() + part_.sources.size() + part_.blocks.size());
    if (steps < kPage) return;
    plan_.steps.reserve(steps);
    for (std::vector<Place>& operands : plan_.operands) operands.reserve(steps);
    plan_.summands.reserve(steps);
    pending_sends_.reserve(part_.reads.size());
  }

  // Nothing here waits for this phase of a peer, so no two ranks can wait for each other's receives.
  void start_messages(int phase) {
    parts_.clear();
    for (const std::uint32_t index : reads_[phase])
      if (const RankSchedule::Read& read = part_.reads[index]; is_far(read.reader))
        parts_.push_back({read.reader, 0, read.block});
    start(Action::send);
    parts_.clear();
    for (const std::uint32_t block : made_[phase])
      for (std::uint16_t index = 0; const Source& source : part_.sources_of(part_.blocks[block])) {
        if (is_far(source.holder)) parts_.push_back({source.holder, index, block});
        ++index;
      }
    if (meaning_.moves_data())
      for (const Part& part : parts_) make_writable(landing(part)[0]);
    start(Action::recv);
  }

  ByLap landing(const Part& part) const {
    return part_.blocks[part.block].reduces ? operand(part_.blocks[part.block], part.source)
                                            : home(part.block);
  }

  // All that goes to one peer in a phase is one message.
  void start(Action action) {
    sort_unless_sorted(parts_, [&](const Part& part) { return distance(part.peer); });
    for (auto part = parts_.begin(); part != parts_.end(); ++part) {
      const bool continues = part + 1 != parts_.end() && part[1].peer == part->peer;
      std::uint16_t& messages =
          action == Action::send ? peers_[part->peer].sends : peers_[part->peer].receives;
      const Block& block = part_.blocks[part->block];
      if (meaning_.moves_data()) {
        Step& step = begin_move(action, block);
        step.peer = part->peer;
        step.number = continues ? 1 : 0;
        if (action == Action::send) {
          add_source(home(part->block), RankSchedule::summand_of(block));
          note_send(home(part->block)[0], part->peer, messages + 1);
        } else {
          step.partial = part_.sources_of(block)[part->source].is_partial;
          add_destination(landing(*part));
        }
      } else if (!continues) {
        signal(action, 0, part->peer);
      }
      if (!continues) ++messages;
    }
  }

  void run_phase(int phase) {
    // Local work hides the wait for flags and messages, and starting at the next rank spreads the readers.
    sort_unless_sorted(made_[phase], [&](std::uint32_t index) {
      const auto sources = part_.sources_of(part_.blocks[index]);
      return std::tuple(
          part_.blocks[index].depth,
          std::ranges::any_of(sources, [&](const Source& source) { return is_far(source.holder); }),
          sources.empty() ? 0 : distance(sources.front().holder));
    });
    for (const std::uint32_t block : made_[phase]) {
      const auto sources = part_.sources_of(part_.blocks[block]);
      // A barrier's sources have no order, so it too starts at the next rank.
      const std::size_t first = meaning_.moves_data() ? 0 : rank_;
      for (std::size_t index = 0; index < sources.size(); ++index) {
        const Source& source = sources[first == 0 ? index : (first + index) % sources.size()];
        is_far(source.holder) ? await_receive(source.holder)
                              : wait_for(source.holder, stage_after(source.ready));
      }
      if (meaning_.moves_data()) sources.empty() ? share_input(block) : make(block);
    }
    if (is_announced_[phase]) signal(Action::post, stage_after(phase));
  }

  // Inputs are staged before anything is written, which is what makes working in place safe.
  void share_input(std::uint32_t index) {
    const Block& block = part_.blocks[index];
    if (block.cell != kNone) copy(block, part_.places[block.cell], {block.to, block.to});
    if (spares_[index] >= 0) copy(block, home(index), {block.to, block.to});
  }

  void make(std::uint32_t index) {
    const Block& block = part_.blocks[index];
    const auto sources = part_.sources_of(block);
    const bool has_second_home = block.cell != kNone && block.to.space == Space::out;
    if (!block.reduces && is_far(sources.front().holder)) {
      if (has_second_home) copy(block, part_.places[block.cell], home(index));
      return;
    }
    // In place such a copy is skipped, and otherwise the two do not overlap.
    if (block.reduces || address_of(home(index)[0]) != address_of(operand(block, 0)[0]))
      make_writable(home(index)[0]);
    begin_move(block.reduces ? Action::reduce : Action::copy, block);
    add_destination(home(index));
    if (has_second_home) add_destination(part_.places[block.cell]);
    for (std::size_t source = 0; source < sources.size(); ++source)
      add_source(operand(block, source), sources[source].summand);
    plan_.steps.back().whole = block.reduces && is_whole_reduction(plan_, plan_.steps.back());
  }

  // A rank may not leave while peers still read its buffers.
  void wait_for_readers() {
    const auto is_buffer_of_peer = [&](const Source& source) {
      return source.holder != rank_ && part_.places[source.index][0].is_buffer();
    };
    if (std::ranges::any_of(part_.sources, is_buffer_of_peer))
      signal(Action::post, stage_after(part_.phases));
    for (const RankSchedule::Read& read : part_.reads)
      if (part_.blocks[read.block].cell == kNone) wait_for(read.reader, stage_after(part_.phases));
  }

  bool is_far(int peer) const { return !topology_.near(rank_, peer); }
  int distance(int peer) const { return peer - rank_ + (peer < rank_ ? topology_.ranks() : 0); }

  // Where a block's own rank finds it.
  ByLap home(std::uint32_t index) const {
    const Block& block = part_.blocks[index];
    const Place place = spares_[index] >= 0 ? Place(Space::spare, rank_, spares_[index]) : block.to;
    return place.space == Space::scratch ? part_.places[block.cell] : ByLap{place, place};
  }

  ByLap operand(const Block& block, std::size_t index) const {
    const Source& source = part_.sources_of(block)[index];
    if (source.holder == rank_) return home(source.index);
    if (!is_far(source.holder)) return part_.places[source.index];
    const Place spare(Space::spare, rank_, landings_[block.first_source + index]);
    return {spare, spare};
  }

  // Equal for two places of this rank if they may be the same memory.
  std::pair<Space, int> address_of(Place place) const {
    const bool is_output_too = place.space == Space::in &&
                               (plan_.outline.collective != Collective::all_to_all || !topology_.networked());
    const Alias alias = meaning_.alias(rank_);
    if (const int block = place.block - alias.in + alias.out; is_output_too && block >= 0)
      place = output(rank_, block, place.piece);
    return {place.space, place.block * plan_.outline.pieces + place.piece};
  }

  std::uint32_t& latest_send_from(Place place) {
    const auto [space, index] = address_of(place);
    std::vector<std::uint32_t>& latest = latest_sends_[static_cast<std::size_t>(space)];
    if (index >= std::ssize(latest)) latest.resize(index + 1, kNone);
    return latest[index];
  }

  void note_send(Place place, std::uint16_t peer, int message) {
    const auto number = static_cast<std::uint32_t>(pending_sends_.size());
    if (place.space != Space::cell)
      pending_sends_.push_back(
          {peer, static_cast<std::uint16_t>(message), std::exchange(latest_send_from(place), number)});
  }

  void make_writable(Place place) {
    if (place.space == Space::cell) return;
    for (std::uint32_t send = std::exchange(latest_send_from(place), kNone); send != kNone;
         send = pending_sends_[send].earlier)
      await_send(pending_sends_[send].peer, pending_sends_[send].message);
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
  void raise(std::uint16_t& known, int number, Action action, int peer) {
    if (known >= number) return;
    known = static_cast<std::uint16_t>(number);
    signal(action, number, peer);
  }

  void signal(Action action, int number, int peer = 0) {
    Step& step = plan_.steps.emplace_back();
    step.action = action;
    step.number = static_cast<std::uint16_t>(number);
    step.peer = static_cast<std::uint16_t>(peer);
  }

  void copy(const Block& block, const ByLap& to, const ByLap& from) {
    begin_move(Action::copy, block);
    add_destination(to);
    add_source(from, RankSchedule::summand_of(block));
  }

  Step& begin_move(Action action, const Block& block) {
    const Space any_buffer = meaning_.in.exists_on(rank_, plan_.outline.root) ? Space::in : Space::out;
    Step& step = plan_.steps.emplace_back();
    step.action = action;
    step.extent = measure_of(plan_.outline, block.origin, rank_)
                      .value_or(Place(any_buffer, rank_, 0, block.origin.piece));
    step.partial = RankSchedule::is_partial(block, plan_.outline);
    step.first_operand = static_cast<std::uint32_t>(plan_.summands.size());
    return step;
  }

  void add_destination(const ByLap& place) {
    ++plan_.steps.back().destinations;
    add_operand(place, 0);
  }
  void add_source(const ByLap& place, std::uint16_t summand) {
    ++plan_.steps.back().sources;
    add_operand(place, summand);
  }
  void add_operand(const ByLap& place, std::uint16_t summand) {
    for (const int lap : {0, 1}) plan_.operands[lap].push_back(place[lap]);
    plan_.summands.push_back(summand);
  }

  const RankSchedule& part_;
  const Topology& topology_;
  const Meaning& meaning_;
  const int rank_;
  const bool copies_inputs_;
  ByPhase made_;
  ByPhase reads_;
  // By phase, whether a peer waits for the flag after it.
  std::vector<bool> is_announced_;
  // By block, or -1. By source, where a reduction receives it.
  std::vector<int> spares_;
  std::vector<int> landings_;
  std::vector<Peer> peers_;
  std::vector<Part> parts_;
  // By space and address, the first of a chain of sends that may still be reading there.
  std::array<std::vector<std::uint32_t>, static_cast<std::size_t>(Space::scratch)> latest_sends_;
  std::vector<PendingSend> pending_sends_;
  Plan plan_;
};

}  // namespace

std::optional<Place> measure_of(const Outline& outline, Place origin, int rank) {
  const Meaning& meaning = meaning_of(outline.collective);
  if (meaning.reduces || origin.rank == rank) return input(rank, origin.block, origin.piece);
  if (meaning.out.exists_on(rank, outline.root) &&
      (meaning.in.shape != Shape::per_rank || origin.block == rank))
    return output_for(meaning, rank, origin);
  return std::nullopt;
}

std::vector<Plan> Lowered::plans_for(int rank) const {
  if (!outline_.is_addressable())
    fail(TUTTI_UNSUPPORTED, "a plan for {} on {} ranks has more blocks than its steps can number",
         meaning().name, outline_.ranks);
  const RankSchedule part = part_of(rank);
  // In place, an all-to-all receives over the blocks that it is sending, so it sends copies. Beside relaying
  // that costs too little to be worth a second plan.
  const bool may_overwrite = outline_.collective == Collective::all_to_all && topology_.networked();
  std::vector<Plan> plans;
  plans.push_back(Writer(*this, part, rank, may_overwrite && outline_.needs_even_counts).write());
  if (may_overwrite && !outline_.needs_even_counts) plans.push_back(Writer(*this, part, rank, true).write());
  return plans;
}

}  // namespace tutti::core
