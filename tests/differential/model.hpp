// Runs a round in one process, step after step, with no code of the library.
#pragma once

#include "program.hpp"

namespace differential {

// What one rank's memory must hold at the end of a round.
struct Expectation {
  struct Write {
    std::size_t start;
    std::size_t bytes;
    const Call* call;
  };

  // Empty if the two agree. Otherwise it names the earliest call whose result differs.
  std::string difference_from(std::span<const std::byte> found) const;

  std::vector<std::byte> memory;
  std::vector<Write> writes;
};

// By world rank.
std::vector<Expectation> predict(const Program& program, std::size_t round);

}  // namespace differential
