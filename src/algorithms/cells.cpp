// Where a composition stages its blocks. Sender and reader each work out the same cell, from nothing but the
// parcel.
#include <algorithm>

#include "algorithms/composition.hpp"

namespace tutti::core {

void Composition::place_cells(bool pushes) {
  std::int64_t cells = 0;
  for (std::size_t index = 0; index < sections_.size(); ++index) {
    Section& section = sections_[index];
    const Level& level = levels()[section.level];
    if (!topology().shares_memory || level.host_members == 1) continue;
    section.is_pushed = pushes && section.is_direct && level.is_within_hosts && level.crosses_nodes &&
                        !section.pattern->sums_everywhere &&
                        (section.kind != Section::Kind::spread || level.sizes.back() == 2);
    if (outline_.route != Route::window) find_write_back(index);
    section.first_cell = cells;
    section.team_cells = cells_of_a_team(section);
    cells += section.team_cells * bundles_.limits(section.level).teams_of_a_rank;
  }
  outline_.cells = static_cast<int>(std::min<std::int64_t>(cells * outline_.pieces, kMaxBlocks + 1));
}

// The lines of a cell that only one rank has read are on its core already, so what it passes on goes there.
void Composition::find_write_back(std::size_t index) {
  Section& section = sections_[index];
  const auto earlier = std::ranges::find(sections_, section.level, &Section::level);
  // The step that rounds a sum cannot write over a partial one, which is wider.
  const bool narrows =
      earlier->kind == Section::Kind::combine && section.level > 0 && section.level == levels().count() - 1;
  if (&*earlier == &section || !section.is_direct || !earlier->is_direct || section.is_pushed ||
      earlier->is_pushed || narrows)
    return;
  section.writes_over = earlier - sections_.begin();
  earlier->is_overwritten = true;
}

// Of an all-to-all that relays.
std::int64_t Composition::cells_of_a_phase(const Section& section) const {
  const Level& level = levels()[section.level];
  std::int64_t most = 0;
  for (const int size : level.sizes)
    if (size > 1)
      most = std::max(
          most, std::int64_t{section.pattern->load * size / 2} * bundles_.part_bundles(section.level, size));
  return most * level.member_ranks;
}

// More than any index_of().
std::int64_t Composition::cells_of_a_team(const Section& section) const {
  using enum Section::Kind;
  const Level& level = levels()[section.level];
  const Bundles::Limits& limits = bundles_.limits(section.level);
  const std::int64_t all = limits.team_bundles;
  const std::int64_t part = limits.part_bundles;
  const bool is_broadcast = outline_.collective == Collective::broadcast;
  const bool sends_only_buffers =
      section.kind == spread || (section.is_direct && (is_broadcast || &section == sections_.data()));
  if (section.writes_over || (outline_.route == Route::window && sends_only_buffers)) return 0;
  if (section.pattern->sums_everywhere) return all * section.phases;
  if (!section.is_direct && section.kind != carry) return all;
  if (!section.is_direct)
    return meaning().rooted() ? level.group_ranks : section.phases * cells_of_a_phase(section);
  if (section.kind == collect && section.is_pushed) return all;
  if (section.kind >= collect || (section.kind == scatter && section.is_pushed)) return part;
  if (section.is_pushed) return part * (section.kind == carry ? level.group_ranks : level.host_members - 1);
  if (is_broadcast) return std::min(all, level.host_members * part);
  return std::min(all - limits.least_part_bundles, (level.host_members - 1) * part) *
         (section.kind == carry ? level.member_ranks : 1);
}

int Composition::index_of(const Section& section, const TeamLayout& layout, const Parcel& parcel) const {
  using enum Section::Kind;
  const Bundles::Limits& limits = bundles_.limits(section.level);
  const int in_team = parcel.bundle - layout.starts.front();
  const int of_reader = parcel.bundle - layout.starts[parcel.to];
  const auto origin_among = [&](int member) { return parcel.origin - ranks_under(layout, {member}).first; };
  if (section.pattern->sums_everywhere) return parcel.phase * limits.team_bundles + in_team;
  if (!section.is_direct && section.kind != carry) return in_team;
  if (!section.is_direct)
    return meaning().rooted() ? origin_among(0)
                              : static_cast<int>(parcel.phase * cells_of_a_phase(section)) + parcel.ordinal;
  if (section.kind == collect && section.is_pushed) return in_team;
  if (section.kind >= collect) return parcel.bundle - layout.starts[parcel.from];
  if (section.is_pushed) {
    const int sender = section.kind == carry     ? origin_among(0)
                       : section.kind == scatter ? 0
                                                 : parcel.from - (parcel.from > parcel.to ? 1 : 0);
    return sender * limits.part_bundles + of_reader;
  }
  const int on_host = parcel.bundle - layout.starts[near_members(layout, parcel.from).first];
  if (outline_.collective == Collective::broadcast) return on_host;
  const int for_others = on_host - (parcel.to > parcel.from ? layout.bundles_of(parcel.from) : 0);
  return section.kind == carry
             ? for_others * ranks_under(layout, {parcel.from}).second + origin_among(parcel.from)
             : for_others;
}

// Those of the team that share memory with `member`, if any does.
Members Composition::near_members(const TeamLayout& layout, int member) const {
  if (levels()[layout.level].is_within_hosts) return {0, layout.size()};
  const std::vector<int>& host = topology().cluster.host_mates(levels().rank_at(member));
  return {levels().position_of(host.front()), static_cast<int>(host.size())};
}

// The member over whose cells `owner` writes its part back. In a broadcast, only the root's has sent any.
int Composition::overwritten_sender(const TeamLayout& layout, int owner) const {
  const Members near = near_members(layout, owner);
  if (outline_.collective != Collective::broadcast) return near.first + (owner + 1 - near.first) % near.count;
  const int root = root_member(layout).value_or(near.first);
  return root >= near.first && root < near.first + near.count ? root : near.first;
}

Place Composition::home_cell(const Section& section, const TeamLayout& layout, const Parcel& parcel) const {
  if (section.writes_over)
    return home_cell(sections_[*section.writes_over], layout,
                     {.to = parcel.from,
                      .from = overwritten_sender(layout, parcel.from),
                      .phase = 0,
                      .bundle = parcel.bundle,
                      .piece = parcel.piece});
  const Bundles::Holder holder = bundles_.holder(layout, section.is_pushed ? parcel.to : parcel.from);
  const std::int64_t cell =
      section.first_cell + holder.team * section.team_cells + index_of(section, layout, parcel);
  return {Space::cell, holder.rank, static_cast<int>(cell * outline_.pieces + parcel.piece)};
}

// Two ranks that each stage a block for the other alone trade cells every lap, so that each writes the lines
// that it read last.
std::optional<Composition::Parcel> Composition::reply_to(const Section& section, const TeamLayout& layout,
                                                         const Parcel& parcel) const {
  if (outline_.pool != Pool::exchange || outline_.route == Route::window || !section.is_direct ||
      section.is_pushed || section.writes_over || section.kind == Section::Kind::collect)
    return std::nullopt;
  Parcel reply = parcel;
  std::swap(reply.to, reply.from);
  const bool is_for_all = section.pattern->sums_everywhere || section.kind == Section::Kind::spread;
  if (is_for_all && near_members(layout, parcel.from).count != 2) return std::nullopt;
  if (section.pattern->sums_everywhere) return reply;
  if (section.is_overwritten && (parcel.from == overwritten_sender(layout, parcel.to) ||
                                 parcel.to == overwritten_sender(layout, parcel.from)))
    return std::nullopt;
  const auto [part, other_part] =
      is_for_all ? std::pair(parcel.from, parcel.to) : std::pair(parcel.to, parcel.from);
  reply.bundle += layout.starts[other_part] - layout.starts[part];
  if (reply.bundle >= layout.starts[other_part + 1]) return std::nullopt;
  if (section.kind != Section::Kind::carry) return reply;
  const auto [first, ranks] = ranks_under(layout, {reply.from});
  reply.origin += first - ranks_under(layout, {parcel.from}).first;
  return reply.origin < first + ranks ? std::optional(reply) : std::nullopt;
}

ByLap Composition::cell_of(const Section& section, const TeamLayout& layout, const Parcel& parcel) const {
  const Place own = home_cell(section, layout, parcel);
  const std::optional<Parcel> reply = reply_to(section, layout, parcel);
  return {own, reply ? home_cell(section, layout, *reply) : own};
}

Lines Composition::lines_of(const Section& section, const TeamLayout& layout, const Parcel& parcel) const {
  const bool is_broadcast = outline_.collective == Collective::broadcast;
  if (section.writes_over)
    return is_broadcast && root_member(layout).value_or(parcel.from) == parcel.from ? Lines::foreign
                                                                                    : Lines::written_back;
  const bool comes_back = section.is_overwritten && parcel.from == overwritten_sender(layout, parcel.to);
  return comes_back || reply_to(section, layout, parcel) ? Lines::read_last : Lines::foreign;
}

}  // namespace tutti::core
