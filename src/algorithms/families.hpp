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

void mesh_reduce_scatter(Team& team);
void mesh_all_gather(Team& team);
void mesh_all_reduce(Team& team);
void ring_reduce_scatter(Team& team);
void ring_all_gather(Team& team);
void pairwise_reduce_scatter(Team& team);
void pairwise_all_gather(Team& team);
void halving_reduce_scatter(Team& team);
void doubling_all_gather(Team& team);
void halving_doubling_all_reduce(Team& team);
void doubling_all_reduce(Team& team);
void nhr_reduce_scatter(Team& team);
void nhr_all_gather(Team& team);
void bruck_reduce_scatter(Team& team);
void bruck_all_gather(Team& team);
void binomial_reduce_scatter(Team& team);
void binomial_all_gather(Team& team);
void double_tree_all_reduce(Team& team);

}  // namespace tutti::core
