// What `tutti tune` has measured on one shape of machine. docs/tuning.md describes the file.
#pragma once

#include <map>

#include "base/json_file.hpp"
#include "base/settings.hpp"
#include "plan/topology.hpp"
#include "select/machine_model.hpp"
#include "select/preference.hpp"

namespace tutti::core {

inline constexpr int kTuningVersion = 1;

// What the best choice depends on, by name.
using MachineShape = std::map<std::string, std::string>;

MachineShape shape_of(const Topology& topology);

struct Tuning {
  struct Choice {
    // As TUTTI_ALGO spells it. "auto" leaves it to the cost model.
    std::string algorithm;
    Preference preference;
  };

  static Tuning from_json(const JsonValue& root);
  std::string to_json() const;

  // Completes "the table was made with ...". Empty if it is for this shape.
  std::string difference_from(const Topology& topology) const;
  // Null where it leaves the choice to the cost model.
  const Preference* find(Collective collective, std::size_t block_bytes) const;

  MachineShape shape;
  MachineModel model;
  // By collective, and by the least bytes of a block.
  std::array<std::map<std::size_t, Choice>, kMeanings.size()> choices;
};

// Fills settings.tuning from its file, once. Empty if there is none.
std::optional<Tuning> read_tuning(Settings& settings);

}  // namespace tutti::core
