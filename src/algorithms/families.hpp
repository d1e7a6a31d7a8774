// The catalogue of algorithms. Selection, TUTTI_ALGO and `tutti check` all read it.
#pragma once

#include <span>
#include <string_view>

#include "algorithms/team.hpp"

namespace tutti::core {

// Whether the members of a team each own a slice of the buffer, in collectives that leave the choice.
enum class Slicing : std::uint8_t { never, either, always };

struct Family {
  // A sum, and then the spreading of it, unless every member has it by then.
  struct AllReduce {
    bool operator==(const AllReduce&) const = default;

    const Pattern* sum = nullptr;
    const Pattern* spread = nullptr;
  };

  std::string_view name;
  const Pattern* reduce_scatter;
  const Pattern* all_gather;
  // Null means the other two, and so does a sum everywhere if the buffer is sliced.
  AllReduce all_reduce{};
  Slicing slicing = Slicing::either;
  // Null means the reduce-scatter, which then carries the blocks without adding them.
  const Pattern* all_to_all = nullptr;
};

std::span<const Family> families();
// Null if there is none of that name.
const Family* find_family(std::string_view name);

}  // namespace tutti::core
