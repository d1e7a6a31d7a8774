// The catalogue of algorithms. Selection, TUTTI_ALGO and `tutti check` all read it.
#pragma once

#include <span>
#include <string_view>

#include "algorithms/team.hpp"

namespace tutti::core {

using Pattern = void (*)(Team&);

// Whether the members of a team each own a slice of the buffer, in collectives that leave the choice.
enum class Slicing : std::uint8_t { never, either, always };

struct Family {
  std::string_view name;
  Pattern reduce_scatter;
  Pattern all_gather;
  // Null means the other two, one after the other.
  Pattern all_reduce = nullptr;
  Slicing slicing = Slicing::either;
  // Null means the reduce-scatter, which then carries the blocks without adding them.
  Pattern all_to_all = nullptr;
};

std::span<const Family> families();
// Null if there is none of that name.
const Family* find_family(std::string_view name);

}  // namespace tutti::core
