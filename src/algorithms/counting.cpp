// Counts what a composition moves, without following any block.
#include <algorithm>
#include <set>

#include "algorithms/composition.hpp"

namespace tutti::core {
namespace {

// Beyond this, a few ranks stand for all.
constexpr int kMostCountedRanks = 16;

class RankCount {
 public:
  RankCount(const Composition& whole, Tally& tally, int rank, bool stands_for_others)
      : whole_(whole),
        outline_(whole.outline()),
        tally_(tally),
        rank_(rank),
        stands_for_others_(stands_for_others) {}

  void count() {
    whole_.for_each_phase(
        whole_.bundles().teams_of(rank_, stands_for_others_ ? 1 : SIZE_MAX),
        [this](const Section& section, const TeamLayout& layout, int phase, const Team& team) {
          is_staged_ = false;
          summed_parts_.reset();
          for (const Move& move : team.moves()) count_move(section, layout, phase, team, move);
        });
    // Its own block is copied from the input to the output.
    const Meaning& meaning = whole_.meaning();
    if (!meaning.reduces && meaning.in.exists_on(rank_, outline_.root) &&
        meaning.out.exists_on(rank_, outline_.root))
      tally_.touch({2 * outline_.slices * outline_.pieces});
  }

 private:
  // How many ranks of a host move as much as this one in the section.
  int crowd_of(const Section& section) const {
    if (!stands_for_others_) return 1;
    const Level& level = whole_.levels()[section.level];
    const Bundles::Limits& limits = whole_.bundles().limits(section.level);
    const int mates = static_cast<int>(whole_.topology().cluster.host_mates(rank_).size());
    const bool has_hub = section.kind == Section::Kind::scatter || section.kind == Section::Kind::collect ||
                         (!limits.is_dealt && !section.pattern->sums_everywhere);
    return std::min(mates, limits.teams * (has_hub ? 1 : std::max(1, mates / level.member_ranks)));
  }

  void count_move(const Section& section, const TeamLayout& layout, int phase, const Team& team,
                  const Move& move) {
    Composition::Parcel parcel{.to = move.to, .from = move.from, .phase = phase, .bundle = 0};
    int bundles = 0;
    whole_.for_each_part(section, layout, team, move, [&](int first, int end) {
      parcel.bundle = first;
      bundles += (end - first) * layout.weight;
    });
    if (bundles == 0) return;
    const bool sums = section.kind == Section::Kind::combine;
    const bool reduces = whole_.meaning().reduces;
    const auto [origin, ranks] = whole_.ranks_under(layout, move.shares);
    parcel.origin = origin;
    const Load load{bundles * (section.kind == Section::Kind::carry ? ranks : 1),
                    reduces && sums && ranks > 1 && ranks < outline_.ranks};
    const Load all{load.blocks * outline_.pieces, load.is_partial};
    const bool is_outgoing = move.from == layout.self;
    const int peer = whole_.bundles().holder(layout, is_outgoing ? move.to : move.from).rank;
    const bool is_near = whole_.topology().near(rank_, peer);
    for (int piece = 0; piece < outline_.pieces; ++piece) {
      const Passage passage{section.first_phase + phase + piece, peer, load, crowd_of(section),
                            section.is_pushed};
      is_outgoing ? tally_.send(passage) : tally_.receive(passage);
    }
    if (is_outgoing) {
      const bool is_for_all = section.pattern->sums_everywhere || section.kind == Section::Kind::spread;
      if (is_near && !(std::exchange(is_staged_, true) && is_for_all)) share(section, layout, parcel, all);
    } else if (sums) {
      count_sum(section, phase, move, all);
    } else if (is_near) {
      tally_.touch(all);
    }
  }

  void share(const Section& section, const TeamLayout& layout, const Composition::Parcel& parcel, Load load) {
    const bool is_input = &section == whole_.sections().data() && section.is_direct;
    if (outline_.route == Route::window && (is_input || whole_.sends_outputs(section, layout, parcel.from)))
      return tally_.expose(load.blocks);
    tally_.stage(load, whole_.lines_of(section, layout, parcel));
    if (is_input || (outline_.collective == Collective::broadcast && rank_ == outline_.root))
      tally_.touch(load);
  }

  // The first operand to arrive brings this rank's own operand and the result with it.
  void count_sum(const Section& section, int phase, const Move& move, Load load) {
    if (!load.is_partial) tally_.sum(load.blocks);
    if (std::exchange(summed_parts_, move.parts) == move.parts) return;
    const bool is_first = section.level == 0 && phase == 0;
    const bool is_last = section.level == whole_.levels().count() - 1 && phase == section.phases - 1;
    const bool reduces = whole_.meaning().reduces;
    if (is_first) tally_.sum(load.blocks);
    tally_.touch({load.blocks, reduces && !is_first});
    tally_.touch({load.blocks, reduces && !is_last});
  }

  const Composition& whole_;
  const Outline& outline_;
  Tally& tally_;
  const int rank_;
  const bool stands_for_others_;
  // In this phase.
  bool is_staged_ = false;
  std::optional<Members> summed_parts_;
};

}  // namespace

Traffic Composition::traffic(int widening) const {
  const int ranks = outline_.ranks;
  const bool samples = ranks > kMostCountedRanks;
  // The root is the busiest where there is one, and rank 0 wherever a buffer is not sliced. A small host's
  // ranks work the most, and the last rank is typical of the rest.
  std::set counted{outline_.root,
                   std::ranges::min(topology().cluster.hosts(), {}, &std::vector<int>::size).front(),
                   ranks - 1};
  for (int rank = 0; !samples && rank < ranks; ++rank) counted.insert(rank);
  const int typical = outline_.root == ranks - 1 ? ranks - 2 : ranks - 1;
  if (samples) counted.insert(typical);

  Tally tally(topology(), outline_.route, std::max(phases_, 1) + outline_.pieces - 1, widening);
  for (const Section& section : sections_)
    if (!topology().shares_memory || levels()[section.level].host_members == 1)
      for (int phase = 0; phase < section.phases + outline_.pieces - 1; ++phase)
        tally.note_exchange(section.first_phase + phase);
  for (const int rank : counted) {
    tally.begin(rank, rank == typical ? ranks + 1 - static_cast<int>(counted.size()) : 1, samples);
    RankCount(*this, tally, rank, samples).count();
  }
  return std::move(tally).finish();
}

}  // namespace tutti::core
