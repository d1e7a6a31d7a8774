// Deals the blocks of a collective to the members of each level.
//
// A bundle is a slice, or else all blocks that one rank is to own. It has a digit for each level, which names
// its owner in a group of any size. Above the lowest level, a team is the ranks that stand for the same lower
// digits in their groups. Bundles are ordered by their digits, so a team's are consecutive, and so is a part.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "algorithms/levels.hpp"
#include "plan/meaning.hpp"

namespace tutti::core {

// Cells get too short to be worth a step beyond a thousand, and a proof too large beyond eight million in
// all.
constexpr int most_slices(int ranks) { return std::min(1024, (1 << 23) / ranks); }

// The team of one rank at one level.
struct TeamLayout {
  int size() const { return static_cast<int>(starts.size()) - 1; }
  int bundles_of(int part) const { return starts[part + 1] - starts[part]; }

  int level;
  int group;
  int self;
  // The first bundle of each part, and the end of the last.
  std::vector<int> starts;
  // How many of the rank's teams it stands for.
  int weight = 1;
};

class Bundles {
 public:
  // The most that a team of one level has, or that a rank has.
  struct Limits {
    int team_bundles = 1;
    int part_bundles = 1;
    int digit_bundles = 1;
    int teams_of_a_rank = 1;
    // In each group.
    int teams = 1;
    // The fewest in a part, where all have as many.
    int least_part_bundles = 0;
    // The bundles of a team may have different owners.
    bool is_dealt = false;
  };
  struct Holder {
    int rank;
    // Which of that rank's teams it is.
    int team;
  };

  // The levels must outlive this. The lowest `sliced` of those that are named slice the buffers.
  Bundles(const Levels& levels, const Meaning& meaning, int ranks, int root, int sliced);

  int count() const { return static_cast<int>(keys_.size()); }
  // The slice, or the rank that it belongs to.
  int block_of(int bundle) const { return blocks_.empty() ? bundle : blocks_[bundle]; }
  const Limits& limits(int level) const { return limits_[level]; }
  // The most in a part, where a team has `size` members.
  int part_bundles(int level, int size) const;

  // By level. Where the rank has more than `most`, so many stand for them all.
  std::vector<std::vector<TeamLayout>> teams_of(int rank, std::size_t most = SIZE_MAX) const;
  // The rank that stands for a member.
  Holder holder(const TeamLayout& team, int member) const;

 private:
  // The digits of a bundle, with that of the lowest level first.
  using Key = std::int64_t;

  Key key_of(int rank) const;
  int digit(Key key, int level) const {
    return static_cast<int>(key / units_[level] % levels_[level].slices);
  }
  void deal_to_ranks(int ranks);
  void slice(int level, int most);
  void measure(int level);

  const Levels& levels_;
  // What a digit counts for.
  std::vector<Key> units_;
  std::vector<Key> keys_;
  std::vector<int> blocks_;
  std::vector<Limits> limits_;
};

}  // namespace tutti::core
