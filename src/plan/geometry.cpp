#include "plan/geometry.hpp"

#include <algorithm>

#include "base/types.hpp"

namespace tutti::core {
namespace {

// A piece, its source and its destination should all stay in the core's own cache.
constexpr std::size_t kPiecesPerCoreCache = 4;
// Where ranks share cores every round costs context switches, which outweigh cache misses.
constexpr std::size_t kCrowdedSlot = 512 * kKiB;
// Shorter runs of lines end before the hardware prefetcher is up to speed.
constexpr std::size_t kShortestPiece = 16 * kKiB;
// Rounds that stage nothing only bound the time between two looks at the communicator's health.
constexpr std::size_t kUnstagedPiece = 16 * kMiB;
// Below this the fence after streaming stores costs more than they save.
constexpr std::size_t kShortestStreamedPiece = 2 * kKiB;

std::size_t longest_piece(const Outline& outline, const Topology& topology) {
  if (outline.cells == 0) return kUnstagedPiece;
  const auto cells = static_cast<std::size_t>(outline.cells);
  const std::size_t slot = topology.crowded() ? kCrowdedSlot : topology.caches.per_core / kPiecesPerCoreCache;
  const std::size_t room = slot_bytes(outline.pool, topology.staging_bytes) / cells;
  return round_down(std::min(room, std::max(slot / cells, kShortestPiece)), kCacheLine);
}

std::size_t footprint(const Outline& outline, std::size_t bytes) {
  const Meaning& meaning = meaning_of(outline.collective);
  const auto blocks = [&](Side side) {
    return side.blocks(outline.ranks) * (side.root_only ? 1 : outline.ranks);
  };
  return std::min(bytes, kGiB) * (blocks(meaning.in) + blocks(meaning.out));
}

}  // namespace

std::optional<Geometry> fit(const Outline& outline, std::size_t bytes, const Topology& topology) {
  Geometry geometry;
  geometry.block_bytes = outline.slices == 1 ? bytes : round_up(divide_up(bytes, outline.slices), kCacheLine);
  geometry.beyond_cache = footprint(outline, bytes) >= topology.caches.shared;
  if (outline.route == Route::line) {
    geometry.piece_bytes = round_up(geometry.block_bytes, sizeof(Scalar));
    if (geometry.piece_bytes * std::max(outline.cells, 1) > kLinePayload) return std::nullopt;
    return geometry;
  }
  const std::size_t longest = longest_piece(outline, topology);
  if (longest == 0) return std::nullopt;
  geometry.piece_bytes = std::min(longest, round_up(geometry.block_bytes, kCacheLine));
  // Write-back and swapping spare the other plans a change of owner, unless ranks share cores.
  geometry.streams_to_far_peers = outline.cells > 0 && geometry.piece_bytes >= kShortestStreamedPiece &&
                                  (outline.pool == Pool::deep || topology.crowded());
  return geometry;
}

}  // namespace tutti::core
