// Why a plan is wrong.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "plan/call_sizes.hpp"
#include "plan/plan.hpp"

namespace tutti::core {

enum class Property : std::uint8_t {
  bounds,
  deadlock,
  race,
  result,
  order,
  rounding,
  contract,
  signals,
  unsuited
};

std::string_view name_of(Property property);

inline constexpr std::string_view kProperties =
    "bounds, deadlock, races, signals, result, order, rounding, staging contract";

struct ByteRange {
  // "rank 2's output"
  std::string memory;
  std::size_t first;
  std::size_t end;
};

struct Refutation {
  // Where `place` lies in the first round of such a call.
  std::optional<ByteRange> locate(const CallSizes& sizes, const Topology& topology) const;
  // The explanation, and a line for each step.
  std::string text() const;

  Property property;
  std::string explanation;
  // Those that race, or wait for each other.
  std::vector<std::string> steps{};
  std::optional<Place> place{};
  Outline outline{};
};

class Refuted : public Error {
 public:
  explicit Refuted(Refutation why)
      : Error(TUTTI_REFUTED, fmt::format("the plan is refuted ({}): {}", name_of(why.property), why.text())),
        refutation(std::move(why)) {}

  Refutation refutation;
};

}  // namespace tutti::core
