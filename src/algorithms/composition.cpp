#include "algorithms/composition.hpp"

#include <algorithm>
#include <map>

#include "base/types.hpp"

namespace tutti::core {
namespace {

// The levels multiply their slices, which one large host among many small ones takes far beyond any use.
constexpr int kMostSlices = 4 * kMaxRanks;
static_assert(kMostSlices <= kMaxBlocks);

// Where each bundle belongs. A bundle is a slice, or else all blocks that one rank is to own.
std::vector<Path> paths_of_bundles(const Meaning& meaning, const Levels& levels, int ranks, int root,
                                   int sliced_levels) {
  std::vector<Path> paths{meaning.rooted() ? levels.path_to(root) : Path{}};
  if (meaning.in.shape == Shape::per_rank || (meaning.out.shape == Shape::per_rank && !meaning.rooted())) {
    paths.resize(ranks);
    for (int rank = 0; rank < ranks; ++rank) paths[rank] = levels.path_to(rank);
  }
  for (int level = 0; level < sliced_levels; ++level) {
    const int slices = levels.slices(level);
    std::vector<Path> finer;
    for (Path path : paths)
      for (int slice = 0; slice < slices; ++slice) {
        path[level] = {slice, slices};
        finer.push_back(path);
      }
    paths = std::move(finer);
  }
  return paths;
}

// Emits the transfers of one piece.
class Composer {
 public:
  Composer(const Algorithm& algorithm, const Levels& levels, std::vector<Path> paths, Schedule& schedule,
           int piece)
      : algorithm_(algorithm),
        levels_(levels),
        paths_(std::move(paths)),
        schedule_(schedule),
        holdings_(schedule.ranks(), std::vector<Bundle>(paths_.size())),
        piece_(piece),
        phase_(piece) {}

  void compose() {
    take_inputs();
    const int top = levels_.count() - 1;
    switch (schedule_.collective()) {
      case Collective::all_reduce:
      case Collective::barrier:
        reduce_scatter_up(top - 1);
        run(top, all_reduce);
        all_gather_down(top - 1);
        break;
      case Collective::reduce:
        reduce_scatter_up(top);
        std::ranges::fill(paths_, levels_.path_to(schedule_.root()));
        reduce_scatter_up(top);
        break;
      case Collective::broadcast: {
        std::vector<Bundle> originals = holdings_[schedule_.root()];
        reduce_scatter_up(top);
        holdings_[schedule_.root()] = std::move(originals);
        all_gather_down(top);
        break;
      }
      case Collective::all_gather: all_gather_down(top); break;
      case Collective::all_to_all:
        for (int level = 0; level <= top; ++level) run(level, all_to_all);
        break;
      default: reduce_scatter_up(top);
    }
    deliver_outputs();
  }

 private:
  static void all_reduce(const Family& family, Team& team) {
    if (family.all_reduce != nullptr) return family.all_reduce(team);
    family.reduce_scatter(team);
    family.all_gather(team);
  }

  static void all_to_all(const Family& family, Team& team) {
    (family.all_to_all != nullptr ? family.all_to_all : family.reduce_scatter)(team);
  }

  void reduce_scatter_up(int top) {
    for (int level = 0; level <= top; ++level)
      run(level, [](const Family& family, Team& team) { family.reduce_scatter(team); });
  }

  void all_gather_down(int top) {
    for (int level = top; level >= 0; --level)
      run(level, [](const Family& family, Team& team) { family.all_gather(team); });
  }

  // All teams of a level start in the same phase.
  void run(int level, void (*pattern)(const Family&, Team&)) {
    std::map<Path, std::vector<int>> lanes;
    for (int bundle = 0; bundle < std::ssize(paths_); ++bundle) {
      Path below = paths_[bundle];
      std::fill(below.begin() + level, below.end(), Fraction{});
      lanes[below].push_back(bundle);
    }
    const int start = phase_;
    for (const std::vector<int>& group : levels_.groups(level)) {
      for (const auto& [path, bundles] : lanes) {
        std::vector<int> ranks = group;
        for (int& member : ranks) member = levels_.follow(path, level, member);
        Groups parts(group.size());
        for (const int bundle : bundles) parts[paths_[bundle][level].in(group)].push_back(bundle);
        Team team(schedule_, holdings_, std::move(ranks), std::move(parts), start);
        pattern(*algorithm_.levels[level], team);
        phase_ = std::max(phase_, team.phase());
      }
    }
  }

  void take_inputs() {
    const Meaning& meaning = schedule_.meaning();
    for (int rank = 0; rank < schedule_.ranks(); ++rank) {
      if (meaning.in.root_only && rank != schedule_.root()) continue;
      for (int block = 0; block < meaning.in.blocks(schedule_.ranks(), schedule_.slices()); ++block)
        holdings_[rank][schedule_.collective() == Collective::all_gather ? rank : block].push_back(
            schedule_.take(input(rank, block, piece_)));
    }
  }

  void deliver_outputs() {
    for (int rank = 0; rank < schedule_.ranks(); ++rank)
      if (schedule_.meaning().out.exists_on(rank, schedule_.root()))
        for (const Bundle& bundle : holdings_[rank])
          for (const Value value : bundle) schedule_.deliver(value);
  }

  const Algorithm& algorithm_;
  const Levels& levels_;
  std::vector<Path> paths_;
  Schedule& schedule_;
  Holdings holdings_;
  int piece_;
  int phase_;
};

}  // namespace

std::string Algorithm::name() const {
  std::string text;
  for (const Family* family : levels) text.append(text.empty() ? "" : "+").append(family->name);
  return pieces > 1 ? text + "/pipelined" : text;
}

std::string Algorithm::spelling(Collective collective, Route route) const {
  return fmt::format("{}{}/{}", name(),
                     meaning_of(collective).sliceable() ? fmt::format("/sliced={}", sliced_levels) : "",
                     name_of(route));
}

Schedule Algorithm::schedule(Collective collective, const Cluster& cluster, int root) const {
  const Levels groups(cluster, static_cast<int>(levels.size()));
  const Meaning& meaning = meaning_of(collective);
  const std::vector<Path> paths = paths_of_bundles(meaning, groups, cluster.ranks(), root, sliced_levels);
  require_checkable(collective, cluster.ranks(),
                    pieces * (meaning.sliceable() ? static_cast<int>(paths.size()) : 1));
  Schedule result(collective, cluster.ranks(), root, meaning.sliceable() ? static_cast<int>(paths.size()) : 1,
                  pieces);
  for (int piece = 0; piece < pieces; ++piece) Composer(*this, groups, paths, result, piece).compose();
  return result;
}

std::vector<Algorithm> slicings(const std::vector<const Family*>& levels, Collective collective,
                                const Cluster& cluster) {
  if (!meaning_of(collective).sliceable()) return {{levels}};
  const Levels groups(cluster, static_cast<int>(levels.size()));
  std::vector<Algorithm> allowed;
  for (int sliced = 0, slices = 1; sliced <= groups.count(); ++sliced) {
    if (sliced > 0) slices *= groups.slices(sliced - 1);
    if (slices > std::max(kMostSlices, cluster.ranks())) break;
    bool obeys = sliced == 0 || !groups.is_trivial(sliced - 1);
    for (int level = 0; level < groups.count(); ++level)
      obeys &= groups.is_trivial(level) ||
               levels[level]->slicing != (level < sliced ? Slicing::never : Slicing::always);
    if (obeys) allowed.push_back({levels, sliced});
  }
  return allowed;
}

}  // namespace tutti::core
