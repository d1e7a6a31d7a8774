// Follows the blocks that pass through one rank of a composition.
#include <algorithm>

#include "algorithms/composition.hpp"

namespace tutti::core {
namespace {

using Parcel = Composition::Parcel;
using Kind = Section::Kind;
constexpr std::uint32_t kNone = RankSchedule::kNone;

class PartBuilder {
 public:
  PartBuilder(const Composition& whole, int rank)
      : whole_(whole),
        outline_(whole.outline()),
        meaning_(whole.meaning()),
        rank_(rank),
        teams_(whole.bundles().teams_of(rank)) {}

  RankSchedule build() && {
    reserve();
    for (piece_ = 0; piece_ < outline_.pieces; ++piece_) {
      take_inputs();
      whole_.for_each_phase(
          teams_, [this](const Section& section, const TeamLayout& layout, int phase, const Team& team) {
            run({section, layout, team, phase, 1 + section.first_phase + phase + piece_});
          });
      deliver_outputs();
    }
    const std::vector<Section>& sections = whole_.sections();
    part_.phases =
        sections.empty() ? 1 : sections.back().first_phase + sections.back().phases + outline_.pieces - 1;
    return std::move(part_);
  }

 private:
  struct Phase {
    const Section& section;
    const TeamLayout& layout;
    const Team& team;
    int in_section;
    int number;
  };
  // A parcel, and what its receiver knows of it.
  struct Cargo {
    Parcel parcel;
    Place origin;
    int summands;
  };

  void reserve() {
    std::array<std::size_t, 2> sent_and_received{};
    whole_.for_each_phase(
        teams_, [&](const Section& section, const TeamLayout& layout, int /*phase*/, const Team& team) {
          for (const Move& move : team.moves()) {
            const std::size_t shares =
                section.kind == Kind::carry ? whole_.ranks_under(layout, move.shares).second : 1;
            whole_.for_each_part(section, layout, team, move, [&](int first, int end) {
              sent_and_received[move.to == layout.self ? 1 : 0] += shares * (end - first) * outline_.pieces;
            });
          }
        });
    const auto [sent, received] = sent_and_received;
    const std::size_t own =
        static_cast<std::size_t>(whole_.bundles().count()) * outline_.pieces + outline_.pieces;
    part_.reads.reserve(sent);
    part_.blocks.reserve(received + own);
    part_.sources.reserve(received + (meaning_.reduces ? received : own));
    next_held_.reserve(received + own);
  }

  // The input that a bundle's block of `rank` comes from.
  Place input_of(int rank, int bundle) const {
    return input(
        rank,
        meaning_.in.shape == Shape::per_rank || meaning_.sliceable() ? whole_.bundles().block_of(bundle) : 0,
        piece_);
  }

  void take_inputs() {
    held_.assign(whole_.bundles().count(), kNone);
    for (int bundle = 0; bundle < std::ssize(held_); ++bundle) {
      const bool has_it = outline_.collective == Collective::all_gather
                              ? whole_.bundles().block_of(bundle) == rank_
                              : !meaning_.in.root_only || rank_ == outline_.root;
      if (has_it) hold(bundle, part_.add({.to = input_of(rank_, bundle), .origin = input_of(rank_, bundle)}));
    }
    inputs_ = held_;
  }

  void hold(int bundle, std::uint32_t block) {
    next_held_.resize(part_.blocks.size(), kNone);
    next_held_[block] = std::exchange(held_[bundle], block);
  }

  void deliver_outputs() {
    if (!meaning_.out.exists_on(rank_, outline_.root)) return;
    for (const std::uint32_t first : held_) {
      for (std::uint32_t held = first; held != kNone; held = next_held_[held]) {
        std::uint32_t block = held;
        // Even a lone input goes through the operator, which may scale it.
        if (part_.blocks[held].phase == 0)
          block = part_.add_from(
              std::array{part_.own(held, rank_, outline_)},
              {.origin = part_.blocks[held].origin, .phase = 1, .reduces = meaning_.reduces}, rank_);
        part_.blocks[block].to = output_for(meaning_, rank_, part_.blocks[block].origin);
      }
    }
  }

  void run(const Phase& phase) {
    const std::span<const Move> moves = phase.team.moves();
    int ordinal = 0;
    for (const Move& move : moves)
      if (move.from == phase.layout.self) send(phase, move, ordinal);
    ordinal = 0;
    arrivals_.clear();
    for (const Move& move : moves) {
      if (move.to != phase.layout.self) continue;
      if (phase.section.kind != Kind::combine) {
        for_each_cargo(phase, move, ordinal, [&](const Cargo& cargo) { receive(phase, cargo); });
        continue;
      }
      if (!arrivals_.empty() && arrivals_.front()->parts != move.parts) combine(phase);
      arrivals_.push_back(&move);
    }
    if (!arrivals_.empty()) combine(phase);
  }

  Cargo cargo_of(const Phase& phase, const Move& move, int bundle) const {
    const Parcel parcel{
        .to = move.to, .from = move.from, .phase = phase.in_section, .bundle = bundle, .piece = piece_};
    if (phase.section.kind == Kind::combine) {
      const auto [first, ranks] = whole_.ranks_under(phase.layout, move.shares);
      return {parcel, input_of(whole_.levels().rank_at(first), bundle), ranks};
    }
    const int origin =
        outline_.collective == Collective::all_gather ? whole_.bundles().block_of(bundle) : outline_.root;
    return {parcel, input_of(origin, bundle),
            meaning_.reduces || !meaning_.moves_data() ? outline_.ranks : 1};
  }

  template <class Visit>
  void for_each_cargo(const Phase& phase, const Move& move, int& ordinal, Visit visit) const {
    const auto [first_origin, origins] = whole_.ranks_under(phase.layout, move.shares);
    const auto [lowest, group_ranks] = whole_.ranks_under(phase.layout, phase.team.all());
    whole_.for_each_part(
        phase.section, phase.layout, phase.team, move,
        [&, first_origin = first_origin, origins = origins, lowest = lowest, group_ranks = group_ranks](
            int first, int end) {
          for (int bundle = first; bundle < end; ++bundle) {
            Cargo cargo = cargo_of(phase, move, bundle);
            if (phase.section.kind != Kind::carry) visit(cargo);
            for (int position = first_origin;
                 phase.section.kind == Kind::carry && position < first_origin + origins; ++position) {
              cargo.parcel.origin = position < lowest + group_ranks ? position : position - group_ranks;
              cargo.parcel.ordinal = ordinal++;
              cargo.origin.rank = static_cast<std::uint16_t>(whole_.levels().rank_at(cargo.parcel.origin));
              visit(cargo);
            }
          }
        });
  }

  static bool is_input(const Cargo& cargo, int sender) {
    return cargo.summands == 1 && cargo.origin.rank == sender;
  }
  // Inputs are there from the start. All else is announced in the phase before it is read.
  static std::uint16_t ready_of(const Phase& phase, const Cargo& cargo, int sender) {
    return static_cast<std::uint16_t>(is_input(cargo, sender) ? 0 : phase.number - 1);
  }
  bool is_read_in_place(const Phase& phase, const Cargo& cargo, int sender) const {
    return outline_.route == Route::window &&
           (is_input(cargo, sender) || whole_.sends_outputs(phase.section, phase.layout, cargo.parcel.from));
  }

  void send(const Phase& phase, const Move& move, int& ordinal) {
    const int reader = whole_.bundles().holder(phase.layout, move.to).rank;
    const bool needs_cell = meaning_.moves_data() && whole_.topology().near(rank_, reader);
    const bool swaps = phase.section.pattern->sums_everywhere && phase.team.moves().size() > 1;
    const bool keeps = swaps || whole_.sends_outputs(phase.section, phase.layout, move.from);
    for_each_cargo(phase, move, ordinal, [&](const Cargo& cargo) {
      std::uint32_t block =
          phase.section.kind == Kind::carry ? take_share(cargo) : held_[cargo.parcel.bundle];
      if (!keeps) held_[cargo.parcel.bundle] = kNone;
      const std::uint16_t ready = ready_of(phase, cargo, rank_);
      if (needs_cell && !is_read_in_place(phase, cargo, rank_))
        block = stage(block, whole_.cell_of(phase.section, phase.layout, cargo.parcel), ready);
      part_.reads.push_back(
          {block, static_cast<std::uint16_t>(phase.number), ready, static_cast<std::uint16_t>(reader)});
    });
  }

  // All shares of a bundle leave together, so the first finds the rest.
  std::uint32_t take_share(const Cargo& cargo) {
    by_origin_.resize(outline_.ranks);
    for (std::uint32_t block = held_[cargo.parcel.bundle]; block != kNone; block = next_held_[block])
      by_origin_[part_.blocks[block].origin.rank] = block;
    return by_origin_[cargo.origin.rank];
  }

  // A block that is in another cell already is copied. Returns the one that is in this.
  std::uint32_t stage(std::uint32_t block, const ByLap& cell, std::uint16_t ready) {
    const RankSchedule::Block original = part_.blocks[block];
    if (original.cell != kNone && part_.places[original.cell] == cell) return block;
    if (original.cell != kNone) {
      latest_copies_.resize(part_.blocks.size(), kNone);
      std::uint32_t& copy = latest_copies_[block];
      if (copy != kNone && part_.places[part_.blocks[copy].cell] == cell) return copy;
      block = copy = part_.add_from(
          std::array{part_.own(block, rank_, outline_)},
          {.origin = original.origin, .phase = ready, .summands = original.summands, .depth = UINT8_MAX},
          rank_);
    }
    part_.blocks[block].cell = part_.add_place(cell);
    return block;
  }

  RankSchedule::Source source_of(const Phase& phase, const Cargo& cargo) {
    const int sender = whole_.bundles().holder(phase.layout, cargo.parcel.from).rank;
    RankSchedule::Source source{kNone, static_cast<std::uint16_t>(sender),
                                cargo.summands > 1 ? kPartialSum : cargo.origin.rank,
                                ready_of(phase, cargo, sender),
                                meaning_.reduces && cargo.summands > 1 && cargo.summands < outline_.ranks};
    if (!meaning_.moves_data() || !whole_.topology().near(rank_, sender)) return source;
    const Place buffer = is_input(cargo, sender) ? cargo.origin : output_for(meaning_, sender, cargo.origin);
    source.index = part_.add_place(is_read_in_place(phase, cargo, sender)
                                       ? ByLap{buffer, buffer}
                                       : whole_.cell_of(phase.section, phase.layout, cargo.parcel));
    return source;
  }

  void receive(const Phase& phase, const Cargo& cargo) {
    const std::uint32_t block = part_.add_from(std::array{source_of(phase, cargo)},
                                               {.origin = cargo.origin,
                                                .phase = static_cast<std::uint16_t>(phase.number),
                                                .summands = static_cast<std::uint16_t>(cargo.summands)},
                                               rank_);
    // A share that has come back to its rank is taken from the input again, where its readers expect it.
    hold(cargo.parcel.bundle, is_input(cargo, rank_) ? inputs_[cargo.parcel.bundle] : block);
  }

  // Sums the arrivals, which carry the same parts.
  void combine(const Phase& phase) {
    // In the order of the members, which is what lets a sum of many keep the fixed order.
    if (!std::ranges::is_sorted(arrivals_, {}, &Move::from)) std::ranges::sort(arrivals_, {}, &Move::from);
    const auto own =
        std::ranges::lower_bound(arrivals_, phase.layout.self, {}, &Move::from) - arrivals_.begin();
    const bool has_steps = meaning_.reduces && std::ssize(arrivals_) == phase.layout.size() - 1 &&
                           whole_.levels()[phase.section.level].order == Level::Order::several_steps;
    const SumSteps steps =
        has_steps ? whole_.levels().steps_of_sum(phase.section.level, phase.layout.group) : SumSteps();
    whole_.for_each_part(
        phase.section, phase.layout, phase.team, *arrivals_.front(), [&](int first, int end) {
          for (int bundle = first; bundle < end; ++bundle) {
            operands_.clear();
            for (const Move* move : arrivals_) {
              const Cargo cargo = cargo_of(phase, *move, bundle);
              operands_.push_back({source_of(phase, cargo), cargo.summands});
            }
            if (const std::uint32_t held = std::exchange(held_[bundle], kNone); held != kNone)
              operands_.insert(operands_.begin() + own,
                               {part_.own(held, rank_, outline_), part_.blocks[held].summands});
            hold(bundle, sum(phase, bundle, steps));
          }
        });
    arrivals_.clear();
  }

  std::uint32_t sum(const Phase& phase, int bundle, const SumSteps& steps) {
    std::uint32_t block = kNone;
    for (std::size_t step = 0; step < std::max<std::size_t>(steps.size(), 1); ++step) {
      RankSchedule::Block made{.origin = input_of(rank_, bundle),
                               .phase = static_cast<std::uint16_t>(phase.number),
                               .summands = 0};
      sources_.clear();
      for (std::size_t index = 0; index < (steps.empty() ? operands_.size() : steps[step].size()); ++index) {
        const Operand& operand = operands_[steps.empty() ? index : steps[step][index]];
        sources_.push_back(operand.source);
        made.summands += operand.summands;
        made.depth = std::max(made.depth, operand.depth);
      }
      made.reduces = sources_.size() > 1;
      block = part_.add_from(sources_, made, rank_);
      operands_.push_back(
          {part_.own(block, rank_, outline_), made.summands, static_cast<std::uint8_t>(made.depth + 1)});
    }
    return block;
  }

  struct Operand {
    RankSchedule::Source source;
    int summands;
    // The least depth of a step that reads it.
    std::uint8_t depth = 0;
  };

  const Composition& whole_;
  const Outline& outline_;
  const Meaning& meaning_;
  const int rank_;
  const std::vector<std::vector<TeamLayout>> teams_;
  RankSchedule part_;
  int piece_ = 0;
  // By bundle, the first block of a chain through `next_held_`, and the input.
  std::vector<std::uint32_t> held_;
  std::vector<std::uint32_t> next_held_;
  std::vector<std::uint32_t> inputs_;
  // By block.
  std::vector<std::uint32_t> latest_copies_;
  std::vector<std::uint32_t> by_origin_;
  std::vector<const Move*> arrivals_;
  std::vector<Operand> operands_;
  std::vector<RankSchedule::Source> sources_;
};

}  // namespace

RankSchedule Composition::part_of(int rank) const { return PartBuilder(*this, rank).build(); }

}  // namespace tutti::core
