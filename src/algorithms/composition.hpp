// Builds any collective from the patterns of an algorithm. Reduce-scatters climb from the lowest level to the
// highest, and all-gathers come back down.
//
// What all ranks must agree on, such as the outline and the place of every cell, follows from formulas. So a
// rank's part costs no more than its own steps, and a price less than that.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "algorithms/algorithm.hpp"
#include "algorithms/bundles.hpp"
#include "plan/lowered.hpp"

namespace tutti::core {

// All teams of one level running one pattern. They start in the same phase.
struct Section {
  enum class Kind : std::uint8_t {
    // Every member has a share of every bundle, and the shares are added, or else kept side by side.
    combine,
    carry,
    // In the root's groups: the root's member deals the parts to their owners, or gets them from there.
    scatter,
    collect,
    spread,
  };

  Kind kind;
  int level;
  const Pattern* pattern;
  int first_phase;
  int phases;
  bool is_direct;
  bool is_pushed = false;
  // Each team of a rank has so many cells, for each piece.
  std::int64_t first_cell = 0;
  std::int64_t team_cells = 0;
  // The earlier section whose cells it writes back over, and whether a later one does so to this.
  std::optional<std::size_t> writes_over{};
  bool is_overwritten = false;
};

class Composition final : public Lowered {
 public:
  // A block on its way between two members.
  struct Parcel {
    int to;
    int from;
    // Counted from the section's first.
    int phase;
    int bundle;
    // Where shares are carried: the position of the rank that it comes from, and how many the sender has
    // sent before it in the phase.
    int origin = 0;
    int ordinal = 0;
    int piece = 0;
  };

  // Null if the algorithm cannot take the route. The topology must outlive it. `levels` are the algorithm's,
  // if the caller has them.
  static std::unique_ptr<Composition> make(const Algorithm& algorithm, Collective collective, int root,
                                           Route route, const Topology& topology,
                                           std::shared_ptr<const Levels> levels = nullptr);

  RankSchedule part_of(int rank) const override;
  Traffic traffic(int widening) const override;

  const Levels& levels() const { return *levels_; }
  const Bundles& bundles() const { return bundles_; }
  const std::vector<Section>& sections() const { return sections_; }

  // `visit` gets each section, each of the rank's teams in it, each phase, and the team with that phase's
  // moves.
  template <class Visit>
  void for_each_phase(const std::vector<std::vector<TeamLayout>>& teams, Visit visit) const;
  // `visit` gets each run of bundles that a move carries, as its first and its end.
  template <class Visit>
  void for_each_part(const Section& section, const TeamLayout& layout, const Team& team, const Move& move,
                     Visit visit) const;

  // Of the ranks under some members: the first position, and how many. They may wrap round in the group.
  std::pair<int, int> ranks_under(const TeamLayout& layout, Members members) const;
  // The member with the root, in the root's group.
  std::optional<int> root_member(const TeamLayout& layout) const;
  // Whether a sender has the parcel in its buffers even though it is no input.
  bool sends_outputs(const Section& section, const TeamLayout& layout, int from) const;
  // For a parcel between ranks that share memory.
  ByLap cell_of(const Section& section, const TeamLayout& layout, const Parcel& parcel) const;
  Lines lines_of(const Section& section, const TeamLayout& layout, const Parcel& parcel) const;

 private:
  Composition(const Algorithm& algorithm, Collective collective, int root, Route route,
              const Topology& topology, std::shared_ptr<const Levels> levels);

  void add_sections(const Algorithm& algorithm);
  void add_section(Section::Kind kind, int level, const Pattern* pattern);
  void describe(const Algorithm& algorithm);
  bool keeps_order(const Section& section) const;
  bool can_take_route() const;
  int spares_in(const Section& section) const;

  // These are in cells.cpp.
  void place_cells(bool pushes);
  void find_write_back(std::size_t index);
  std::int64_t cells_of_a_team(const Section& section) const;
  std::int64_t cells_of_a_phase(const Section& section) const;
  Members near_members(const TeamLayout& layout, int member) const;
  int overwritten_sender(const TeamLayout& layout, int owner) const;
  int index_of(const Section& section, const TeamLayout& layout, const Parcel& parcel) const;
  Place home_cell(const Section& section, const TeamLayout& layout, const Parcel& parcel) const;
  std::optional<Parcel> reply_to(const Section& section, const TeamLayout& layout,
                                 const Parcel& parcel) const;

  std::shared_ptr<const Levels> levels_;
  Bundles bundles_;
  std::vector<Section> sections_;
  // Of one piece.
  int phases_ = 0;
};

template <class Visit>
void Composition::for_each_phase(const std::vector<std::vector<TeamLayout>>& teams, Visit visit) const {
  for (const Section& section : sections_) {
    for (const TeamLayout& layout : teams[section.level]) {
      if ((section.kind == Section::Kind::scatter || section.kind == Section::Kind::collect) &&
          !root_member(layout))
        continue;
      Team team(layout.size(), layout.self);
      for (int phase = 0, phases = section.pattern->phases(team.size()); phase < phases;
           ++phase, team.next_phase()) {
        section.pattern->run(team, phase);
        visit(section, layout, phase, std::as_const(team));
      }
    }
  }
}

template <class Visit>
void Composition::for_each_part(const Section& section, const TeamLayout& layout, const Team& team,
                                const Move& move, Visit visit) const {
  using enum Section::Kind;
  Members parts = move.parts;
  // The root's member has its own part already, and in a broadcast it keeps all that it has dealt.
  const int root = section.kind >= scatter && meaning().rooted() ? root_member(layout).value_or(-1) : -1;
  if (section.kind == collect) parts = move.shares;
  if (section.kind == spread
          ? move.to == root
          : root >= 0 && !team.contains(section.kind == scatter ? move.shares : move.parts, root))
    return;
  for (int index = 0, part = team.wrap(parts.first); index < parts.count;
       ++index, part = team.wrap(part + parts.stride))
    if (layout.bundles_of(part) > 0 && (section.kind == spread || part != root))
      visit(layout.starts[part], layout.starts[part + 1]);
}

}  // namespace tutti::core
