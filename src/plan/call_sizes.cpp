#include "plan/call_sizes.hpp"

namespace tutti::core {

std::size_t CallSizes::length(Place place, const Outline& outline, const Geometry& geometry) const {
  const Meaning& meaning = meaning_of(outline.collective);
  if (meaning.sliceable())
    return std::min(geometry.block_bytes, bytes - std::min(bytes, place.block * geometry.block_bytes));
  if (!is_uneven()) return bytes;
  const std::size_t ranks = outline.ranks;
  if (outline.collective == Collective::all_to_all)
    return place.space == Space::in ? uneven[place.rank * ranks + place.block]
                                    : uneven[place.block * ranks + place.rank];
  return uneven[(place.space == Space::in ? meaning.in : meaning.out).shape == Shape::per_rank ? place.block
                                                                                               : place.rank];
}

std::size_t CallSizes::moved(const Step& step, const Outline& outline, const Geometry& geometry,
                             std::size_t round) const {
  if (step.sources + step.destinations == 0) return 0;
  const std::size_t whole = length(step.extent, outline, geometry);
  const std::size_t done = round * geometry.round_bytes + step.extent.piece * geometry.piece_bytes;
  return std::min(geometry.piece_bytes, whole - std::min(whole, done)) * (step.partial ? widening : 1);
}

}  // namespace tutti::core
