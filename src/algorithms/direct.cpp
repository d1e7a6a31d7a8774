// One phase in which every rank fetches what its output needs from the ranks that hold it.
#include "algorithms/algorithms.hpp"

namespace tutti::core {

void direct(Schedule& schedule) {
  const Meaning& meaning = schedule.meaning();
  for (int rank = 0; rank < schedule.ranks(); ++rank) {
    if (!schedule.has_output(rank)) continue;
    for (int block = 0; block < meaning.out.blocks(schedule.ranks()); ++block) {
      const Origin origin = meaning.origin(rank, block, schedule.ranks(), schedule.root());
      if (meaning.reduces)
        schedule.reduce(output(rank, block), schedule.all_inputs(origin.block));
      else
        schedule.copy(output(rank, block), input(origin.first_rank, origin.block));
    }
  }
}

void direct_barrier(Schedule& schedule) {
  for (int rank = 0; rank < schedule.ranks(); ++rank)
    for (int peer = 0; peer < schedule.ranks(); ++peer) schedule.hear(rank, peer);
}

}  // namespace tutti::core
