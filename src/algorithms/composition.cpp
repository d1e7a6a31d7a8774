#include "algorithms/composition.hpp"

#include <algorithm>

namespace tutti::core {

std::unique_ptr<Composition> Composition::make(const Algorithm& algorithm, Collective collective, int root,
                                               Route route, const Topology& topology,
                                               std::shared_ptr<const Levels> levels) {
  if (!could_take(route, meaning_of(collective), topology)) return nullptr;
  if (!levels) levels = std::make_shared<const Levels>(algorithm.levels_on(topology.cluster));
  std::unique_ptr<Composition> made(
      new Composition(algorithm, collective, root, route, topology, std::move(levels)));
  return made->can_take_route() ? std::move(made) : nullptr;
}

Composition::Composition(const Algorithm& algorithm, Collective collective, int root, Route route,
                         const Topology& topology, std::shared_ptr<const Levels> levels)
    : Lowered({.collective = collective,
               .ranks = topology.ranks(),
               .root = root,
               .pieces = algorithm.pieces,
               .route = route},
              topology),
      levels_(std::move(levels)),
      bundles_(*levels_, meaning(), topology.ranks(), root, algorithm.sliced_levels) {
  add_sections(algorithm);
  describe(algorithm);
  if (meaning().moves_data()) place_cells(algorithm.pushes);
}

void Composition::add_section(Section::Kind kind, int level, const Pattern* pattern) {
  int phases = 0;
  for (const int size : levels()[level].sizes) phases = std::max(phases, pattern->phases(size));
  if (phases == 0) return;
  sections_.push_back(
      {kind, level, pattern, phases_, phases, levels()[level].sizes.back() <= pattern->direct_up_to});
  phases_ += phases;
}

void Composition::add_sections(const Algorithm& algorithm) {
  using enum Section::Kind;
  const int top = levels().count() - 1;
  const auto family = [&](int level) -> const Family& { return *algorithm.levels[levels()[level].named]; };
  // Where a rooted buffer is not sliced, it is with the root's member all along.
  const auto add_reduce_scatter = [&](Section::Kind kind, int level) {
    if (kind <= carry || bundles_.limits(level).is_dealt)
      add_section(kind, level, family(level).reduce_scatter);
  };
  const auto climb = [&](Section::Kind kind, int highest) {
    for (int level = 0; level <= highest; ++level) add_reduce_scatter(kind, level);
  };
  const auto spread_from = [&](int highest) {
    for (int level = highest; level >= 0; --level) add_section(spread, level, family(level).all_gather);
  };
  switch (outline_.collective) {
    case Collective::all_reduce:
    case Collective::barrier: {
      const Family::AllReduce whole = top < 0 ? Family::AllReduce{} : family(top).all_reduce;
      const bool has_own =
          whole.sum != nullptr && !(whole.sum->sums_everywhere && bundles_.limits(top).is_dealt);
      climb(combine, has_own ? top - 1 : top);
      if (has_own) add_section(combine, top, whole.sum);
      if (has_own && whole.spread != nullptr) add_section(spread, top, whole.spread);
      return spread_from(has_own ? top - 1 : top);
    }
    case Collective::reduce:
      climb(combine, top);
      for (int level = top; level >= 0; --level) add_reduce_scatter(collect, level);
      return;
    case Collective::broadcast: climb(scatter, top); return spread_from(top);
    case Collective::reduce_scatter: return climb(combine, top);
    case Collective::all_gather: return spread_from(top);
    case Collective::gather: return climb(carry, top);
    case Collective::scatter: return climb(scatter, top);
    case Collective::all_to_all:
      for (int level = 0; level <= top; ++level)
        add_section(
            carry, level,
            family(level).all_to_all != nullptr ? family(level).all_to_all : family(level).reduce_scatter);
  }
}

// A member that gets all shares at once can sum them in any order.
bool Composition::keeps_order(const Section& section) const {
  const Level& level = levels()[section.level];
  if (section.kind != Section::Kind::combine) return true;
  if (section.is_direct && section.phases == 1) return level.order != Level::Order::lost;
  return level.order == Level::Order::one_step &&
         std::ranges::all_of(level.sizes, section.pattern->keeps_order);
}

// Roughly the most that a rank has in use, of one piece.
int Composition::spares_in(const Section& section) const {
  const Level& level = levels()[section.level];
  const Bundles::Limits& limits = bundles_.limits(section.level);
  const bool is_far = !level.is_within_hosts || !topology().shares_memory;
  if (section.kind == Section::Kind::spread) return 0;
  if (outline_.collective == Collective::all_to_all)
    return outline_.needs_even_counts
               ? std::max(outline_.ranks * 3 / 2, limits.team_bundles * level.member_ranks)
           : is_far ? outline_.ranks - 1
                    : 0;
  if (section.kind == Section::Kind::carry)
    return section.is_direct ? level.member_ranks - 1 : level.group_ranks / 2;
  const int held =
      section.level > 0 && outline_.collective != Collective::broadcast ? limits.team_bundles : 0;
  int made = 0;
  if (section.kind != Section::Kind::combine)
    made = section.is_direct || outline_.collective == Collective::broadcast ? 0 : limits.team_bundles / 2;
  else if (section.is_direct && section.phases == 1)
    made = limits.part_bundles * ((is_far ? level.sizes.back() - 1 : 0) +
                                  (level.order == Level::Order::several_steps ? level.sizes.back() / 2 : 0));
  else
    made =
        section.phases + 1 < level.sizes.back() ? std::max(limits.team_bundles, 3) : 3 * limits.part_bundles;
  return limits.teams_of_a_rank * (held + made);
}

void Composition::describe(const Algorithm& algorithm) {
  using enum Section::Kind;
  const auto count = [&](Section::Kind kind) { return std::ranges::count(sections_, kind, &Section::kind); };
  const bool is_direct = std::ranges::all_of(sections_, &Section::is_direct) && levels().count() <= 1;
  const bool sums_at_once =
      is_direct && (sections_.empty() ||
                    (sections_.front().phases == 1 && levels()[0].order != Level::Order::several_steps));
  const bool sums_everywhere =
      std::ranges::any_of(sections_, [](const Section& section) { return section.pattern->sums_everywhere; });
  const Collective collective = outline_.collective;

  outline_.slices = meaning().sliceable() ? bundles_.count() : 1;
  outline_.everyone_hears_everyone =
      !meaning().rooted() || outline_.ranks == 1 ||
      (collective == Collective::reduce && is_direct && outline_.slices == outline_.ranks);
  outline_.keeps_order = !meaning().reduces || std::ranges::all_of(sections_, [&](const Section& section) {
    return keeps_order(section);
  });
  outline_.has_partial_sums = meaning().reduces && !sums_at_once;
  outline_.needs_even_counts = !is_direct && count(carry) + (collective == Collective::scatter ? 1 : 0) > 0;
  outline_.exposes_outputs = outline_.route == Route::window && count(spread) > 0 &&
                             (meaning().reduces || !is_direct || count(scatter) > 0);
  if (meaning().moves_data()) {
    choose_pool();
    for (const Section& section : sections_)
      outline_.spares = std::max(outline_.spares, algorithm.pieces * spares_in(section));
    // Steps must be able to number those of a rank that has more.
    if (outline_.spares > kMaxBlocks / 2) outline_.spares = kMaxBlocks + 1;
  }
  // A sum cannot be finished before the one reader of each of its inputs has read it.
  works_in_place_ =
      outline_.route != Route::window || (collective != Collective::all_to_all && !sums_everywhere);
}

bool Composition::can_take_route() const {
  if (!meaning().moves_data()) return true;
  // Short blocks are not worth a second phase.
  if (is_for_short_blocks(outline_.route))
    return phases_ <= 1 && outline_.pieces == 1 && !outline_.has_partial_sums;
  // Of a peer's per-rank buffers, a rank learns only where the input block meant for it lies.
  const bool has_whole_buffers = meaning().sliceable() || outline_.collective == Collective::gather;
  return outline_.route != Route::window || has_whole_buffers ||
         (sections_.size() <= 1 && std::ranges::all_of(sections_, &Section::is_direct));
}

std::pair<int, int> Composition::ranks_under(const TeamLayout& layout, Members members) const {
  const Level& level = levels()[layout.level];
  const int* const positions = &level.first_position[level.first_member[layout.group]];
  const int size = layout.size();
  const int first =
      members.first >= 0 && members.first < size ? members.first : (members.first % size + size) % size;
  const int end = first + members.count;
  return {positions[first], positions[std::min(end, size)] - positions[first] +
                                positions[std::max(end - size, 0)] - positions[0]};
}

std::optional<int> Composition::root_member(const TeamLayout& layout) const {
  const int member =
      levels().member_with(layout.level, outline_.root) - levels()[layout.level].first_member[layout.group];
  return member >= 0 && member < layout.size() ? std::optional(member) : std::nullopt;
}

bool Composition::sends_outputs(const Section& section, const TeamLayout& layout, int from) const {
  return section.kind == Section::Kind::spread ||
         (outline_.collective == Collective::broadcast && from == root_member(layout));
}

}  // namespace tutti::core
