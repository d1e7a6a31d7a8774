#include "algorithms/bundles.hpp"

#include <bit>
#include <tuple>
#include <utility>

#include "algorithms/team.hpp"
#include "base/numbers.hpp"

namespace tutti::core {
namespace {

int size_of(const Level& level, int group) {
  return level.first_member[group + 1] - level.first_member[group];
}
int owner_of(int digit, int slices, int size) {
  return slices == size ? digit : static_cast<int>(std::int64_t{digit} * size / slices);
}
int first_digit_of(int member, int slices, int size) {
  return slices == size ? member : static_cast<int>((std::int64_t{member} * slices + size - 1) / size);
}
int digits_of_a_member(const Level& level) { return multiples_below(level.slices, level.sizes.front()); }

}  // namespace

Bundles::Bundles(const Levels& levels, const Meaning& meaning, int ranks, int root, int sliced)
    : levels_(levels), units_(levels.count(), 1), limits_(levels.count()) {
  for (int level = levels.count() - 1; level > 0; --level)
    units_[level - 1] = units_[level] * levels[level].slices;
  const bool is_by_rank =
      meaning.in.shape == Shape::per_rank || (meaning.out.shape == Shape::per_rank && !meaning.rooted());
  keys_ = {meaning.rooted() ? key_of(root) : 0};
  if (is_by_rank) deal_to_ranks(ranks);
  for (int level = 0; level < levels.count(); ++level) {
    const bool is_sliced = meaning.sliceable() && levels[level].named < sliced;
    limits_[level].is_dealt = is_by_rank || is_sliced;
    if (is_sliced) slice(level, most_slices(ranks) / count());
  }
  for (int level = 0; level < levels.count(); ++level) measure(level);
}

Bundles::Key Bundles::key_of(int rank) const {
  Key key = 0;
  for (int level = 0; level < levels_.count(); ++level) {
    const Level& of = levels_[level];
    const int group = levels_.group_with(level, rank);
    key += units_[level] * first_digit_of(levels_.member_with(level, rank) - of.first_member[group],
                                          of.slices, size_of(of, group));
  }
  return key;
}

void Bundles::deal_to_ranks(int ranks) {
  // By position at first.
  std::vector<std::pair<Key, int>> owned(ranks);
  for (int level = 0; level < levels_.count(); ++level) {
    const Level& of = levels_[level];
    for (int group = 0, member = 0; group < of.groups(); ++group)
      for (int index = 0, size = size_of(of, group); index < size; ++index, ++member)
        for (int position = of.first_position[member]; position < of.first_position[member + 1]; ++position)
          owned[position].first += units_[level] * first_digit_of(index, of.slices, size);
  }
  for (int position = 0; position < ranks; ++position) owned[position].second = levels_.rank_at(position);
  if (!std::ranges::is_sorted(owned)) std::ranges::stable_sort(owned);
  keys_.clear();
  for (const auto& [key, rank] : owned) {
    keys_.push_back(key);
    blocks_.push_back(rank);
  }
}

// If there cannot be a slice for each member, the teams give theirs to different ones, which balances the
// hosts.
void Bundles::slice(int level, int most) {
  const int slices = levels_[level].slices;
  const int each = slices <= most ? slices : static_cast<int>(std::bit_floor(static_cast<unsigned>(most)));
  std::vector<Key> finer;
  for (const Key key : keys_)
    for (int index = 0; index < each; ++index)
      finer.push_back(key + (std::ssize(finer) % slices - digit(key, level)) * units_[level]);
  std::ranges::sort(finer);
  keys_ = std::move(finer);
}

int Bundles::part_bundles(int level, int size) const {
  return std::min(limits_[level].team_bundles,
                  limits_[level].digit_bundles * multiples_below(levels_[level].slices, size));
}

void Bundles::measure(int level) {
  // How many runs of keys agree in all but the last `unit`, and the longest.
  const auto runs = [&](Key unit) {
    std::pair found(0, 0);
    for (auto first = keys_.begin(); first != keys_.end(); ++found.first) {
      const Key limit = unit == 1 ? *first + 1 : (*first / unit + 1) * unit;
      const auto end = std::find_if(first, keys_.end(), [&](Key key) { return key >= limit; });
      found.second = std::max(found.second, static_cast<int>(end - std::exchange(first, end)));
    }
    return found;
  };
  const Level& of = levels_[level];
  Limits& limits = limits_[level];
  const int of_a_digit = runs(units_[level]).second;
  std::tie(limits.teams, limits.team_bundles) = runs(units_[level] * of.slices);
  limits.digit_bundles = of_a_digit;
  limits.part_bundles = part_bundles(level, of.sizes.front());
  if (of.sizes.size() == 1 && std::int64_t{of_a_digit} * of.slices * limits.teams == count())
    limits.least_part_bundles = of_a_digit;
  if (level > 0)
    limits.teams_of_a_rank = limits_[level - 1].teams_of_a_rank *
                             (limits_[level - 1].is_dealt ? digits_of_a_member(levels_[level - 1]) : 1);
}

std::vector<std::vector<TeamLayout>> Bundles::teams_of(int rank, std::size_t most) const {
  std::vector<std::vector<TeamLayout>> by_level(levels_.count());
  std::vector<std::pair<int, int>> held{{0, count()}};
  int weight = 1;
  for (int level = 0; level < levels_.count(); ++level) {
    const Level& of = levels_[level];
    const int group = levels_.group_with(level, rank);
    const int size = size_of(of, group);
    if (held.size() > most) {
      weight *= static_cast<int>(divide_up(held.size(), most));
      held.resize(most);
    }
    for (const auto& [first, end] : std::exchange(held, {})) {
      TeamLayout& team = by_level[level].emplace_back(
          TeamLayout{level, group, levels_.member_with(level, rank) - of.first_member[group],
                     std::vector<int>(size + 1), weight});
      const Key base = keys_[first] - keys_[first] % (units_[level] * of.slices);
      for (int member = 0, bundle = first; member <= size; ++member) {
        const Key start = base + units_[level] * first_digit_of(member, of.slices, size);
        while (bundle < end && keys_[bundle] < start) ++bundle;
        team.starts[member] = bundle;
      }
      for (int bundle = team.starts[team.self]; bundle < team.starts[team.self + 1]; ++bundle) {
        if (bundle == team.starts[team.self] ||
            digit(keys_[bundle], level) != digit(keys_[bundle - 1], level))
          held.emplace_back(bundle, bundle);
        ++held.back().second;
      }
    }
  }
  return by_level;
}

Bundles::Holder Bundles::holder(const TeamLayout& team, int member) const {
  int below = levels_[team.level].first_member[team.group] + member;
  int number = 0;
  for (int level = team.level - 1; level >= 0; --level) {
    const Level& of = levels_[level];
    const int size = size_of(of, below);
    const int own = digit(keys_[team.starts.front()], level);
    const int owner = owner_of(own, of.slices, size);
    if (limits_[level].is_dealt)
      number = number * digits_of_a_member(of) + own - first_digit_of(owner, of.slices, size);
    below = of.first_member[below] + owner;
  }
  return {levels_.rank_at(below), number};
}

}  // namespace tutti::core
