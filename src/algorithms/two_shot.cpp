// A reduce-scatter in which rank r sums slice r, then a gather by every rank that has an output.
#include "algorithms/algorithms.hpp"

namespace tutti::core {

void two_shot(Schedule& schedule) {
  const int ranks = schedule.ranks();
  const auto sum = [&](int rank) { return schedule.has_output(rank) ? output(rank, rank) : scratch(rank); };

  schedule.slice(ranks);
  for (int rank = 0; rank < ranks; ++rank) schedule.reduce(sum(rank), schedule.all_inputs(rank));

  schedule.next_phase();
  for (int rank = 0; rank < ranks; ++rank)
    for (int peer = 0; peer < ranks; ++peer)
      if (schedule.has_output(rank) && peer != rank) schedule.copy(output(rank, peer), sum(peer));
}

}  // namespace tutti::core
