// An algorithm as its author gave it: steps on chunks. Nothing about it is proved.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/schedule.hpp"

namespace tutti::core {

inline constexpr int kMostBlueprintSteps = 1'000'000;
inline constexpr int kMostBlueprintRanks = 8192;

// Every block of a buffer is cut into `chunks`, which are numbered through the whole buffer. A step makes one
// chunk on one rank from earlier steps, so the order of work follows from the data.
class Blueprint {
 public:
  enum class Kind : std::uint8_t { input, copy, reduce };
  struct Step {
    Kind kind;
    int rank;
    // Of an input.
    int chunk = 0;
    std::vector<int> from{};
    std::optional<int> output{};
    // The longest chain of steps before it.
    int phase = Transfer::kBeforeTheCall;
    // Where a file has it, such as "line 12".
    std::string origin{};
  };

  // Each of these refuses what is out of range, and then changes nothing.
  Blueprint(const std::string& name, Collective collective, int ranks, int chunks, int root);
  int take(int rank, int chunk);
  int copy(int from, int rank);
  int reduce(std::span<const int> from, int rank);
  void deliver(int step, int chunk);
  // For the steps that follow.
  void set_origin(std::string origin) { origin_ = std::move(origin); }

  const std::string& name() const { return name_; }
  Collective collective() const { return collective_; }
  const Meaning& meaning() const { return meaning_of(collective_); }
  int ranks() const { return ranks_; }
  int chunks() const { return chunks_; }
  int root() const { return root_; }
  std::span<const Step> steps() const { return steps_; }

  int slices() const { return meaning().sliceable() ? chunks_ : 1; }
  int pieces() const { return chunks_ / slices(); }
  int chunks_in(Space buffer, int rank) const;
  Place place_of(Space buffer, int rank, int chunk) const {
    return {buffer, rank, chunk / pieces(), chunk % pieces()};
  }
  // Whether a step takes that input, or makes that output.
  bool has(Space buffer, int rank, int chunk) const {
    return (buffer == Space::in ? inputs_ : outputs_).contains({rank, chunk});
  }
  // "step 7 (line 12)", or nothing if no step makes that output.
  std::optional<std::string> name_maker_of(Place output) const;

  // Equal for two that run alike.
  std::uint64_t hash() const;
  // Without the steps that no output depends on.
  Schedule schedule() const;

 private:
  int add(Step step);
  void require_chunk(Space buffer, int rank, int chunk) const;
  const Step& step_at(int step) const;

  std::string name_;
  Collective collective_;
  int ranks_;
  int chunks_;
  int root_;
  std::vector<Step> steps_;
  // Both give steps, by rank and chunk.
  std::map<std::pair<int, int>, int> inputs_;
  std::map<std::pair<int, int>, int> outputs_;
  std::string origin_;
};

// Refuses an unknown name.
Collective collective_named(std::string_view name);

}  // namespace tutti::core
