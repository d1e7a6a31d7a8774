#include "check/sparse_plan.hpp"

namespace tutti::core {

bool is_sparse(const Blueprint& blueprint, std::size_t moved_chunks) {
  // So few are cheap to follow, and the checker has more to say.
  constexpr std::size_t kFewChunks = 1024;
  constexpr std::size_t kChunksPerMove = 4;
  std::size_t declared = 0;
  for (int rank = 0; rank < blueprint.ranks(); ++rank)
    declared += blueprint.chunks_in(Space::in, rank) + blueprint.chunks_in(Space::out, rank);
  return declared > kFewChunks + kChunksPerMove * moved_chunks;
}

void require_all_used(const Blueprint& blueprint,
                      const std::function<bool(Space buffer, int rank, int chunk)>& is_used) {
  for (const Space buffer : {Space::out, Space::in})
    for (int rank = 0; rank < blueprint.ranks(); ++rank)
      for (int chunk = 0; chunk < blueprint.chunks_in(buffer, rank); ++chunk) {
        if (is_used(buffer, rank, chunk)) continue;
        const Place place = blueprint.place_of(buffer, rank, chunk);
        throw Refuted(
            {Property::result,
             fmt::format("{} is never {}", describe(place), buffer == Space::out ? "written" : "read"),
             {},
             place,
             outline_of(blueprint)});
      }
}

Outline outline_of(const Blueprint& blueprint) {
  return {.collective = blueprint.collective(),
          .ranks = blueprint.ranks(),
          .root = blueprint.root(),
          .slices = blueprint.slices(),
          .pieces = blueprint.pieces(),
          .route = Route::staged};
}

}  // namespace tutti::core
