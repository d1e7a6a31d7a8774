#include "plan/geometry.hpp"

#include <algorithm>
#include <bit>

#include "base/thread_pool.hpp"
#include "base/types.hpp"

namespace tutti::core {
namespace {

// A piece, its source and its destination should all stay in the core's own cache.
constexpr std::size_t kPiecesPerCoreCache = 4;
// Where ranks share cores every round costs context switches, which outweigh cache misses.
constexpr std::size_t kCrowdedSlot = 512 * kKiB;
// A miss costs more on a mesh, so staging leaves more of the core's cache to the caller's buffers.
// The sizes for a mesh were fitted on two cores of one Xeon.
constexpr std::size_t kSlotOnMesh = 128 * kKiB;
// Shorter runs of lines end before the hardware prefetcher is up to speed.
constexpr std::size_t kShortestPiece = 16 * kKiB;
// Two of the widest elements.
constexpr std::size_t kShortestCell = 16;
// Rounds that stage nothing only bound the time between two checks for failed ranks.
constexpr std::size_t kUnstagedPiece = 4 * kMiB;
// Below this the fence after streaming stores costs more than they save.
constexpr std::size_t kShortestStreamedPiece = 2 * kKiB;
// Long enough to hide the system calls and the latency, and short enough to stay in the shared cache.
constexpr std::size_t kNetworkPiece = 512 * kKiB;

std::size_t best_slot(const Outline& outline, const Topology& topology) {
  // Its buffers are the largest for the bytes that it stages.
  if (topology.caches.is_one_mesh() && outline.collective == Collective::all_to_all) return kSlotOnMesh / 2;
  if (topology.caches.is_one_mesh()) return topology.crowded() ? 2 * kSlotOnMesh : kSlotOnMesh;
  return topology.crowded() ? kCrowdedSlot : topology.caches.per_core / kPiecesPerCoreCache;
}

std::size_t longest_piece(const Outline& outline, std::size_t widening, int threads,
                          const Topology& topology) {
  std::size_t longest = topology.networked() ? kNetworkPiece : threads * kUnstagedPiece;
  if (outline.spares > 0)
    longest = std::min(longest, share_of_staging(topology.staging_bytes) / outline.spares / widening);
  if (outline.cells > 0) {
    const std::size_t cells = outline.cells * widening;
    longest = std::min(longest, slot_bytes(outline.pool, topology.staging_bytes) / cells);
    if (!topology.networked())
      longest = std::min(longest, std::max(threads * best_slot(outline, topology) / cells, kShortestPiece));
  }
  // With thousands of cells, several have to share a line.
  return longest >= kCacheLine      ? round_down(longest, kCacheLine)
         : longest >= kShortestCell ? std::bit_floor(longest)
                                    : 0;
}

// On the host of the root.
std::size_t footprint(const Outline& outline, std::size_t bytes, const Cluster& cluster) {
  const Meaning& meaning = meaning_of(outline.collective);
  const auto blocks = [&](Side side) {
    return side.blocks(outline.ranks) * (side.root_only ? 1 : cluster.host_mates(outline.root).size());
  };
  return std::min(bytes, kGiB) * (blocks(meaning.in) + blocks(meaning.out));
}

}  // namespace

std::optional<Geometry> fit(const Outline& outline, std::size_t bytes, int widening,
                            const Topology& topology) {
  if (!outline.is_addressable()) return std::nullopt;
  if (!outline.has_partial_sums) widening = 1;
  Geometry geometry;
  geometry.block_bytes = slice_bytes(bytes, outline.slices);
  const std::size_t touched = footprint(outline, bytes, topology.cluster);
  // Cores that share no cache have one each, and where they do share it, it still holds a good part.
  const std::size_t cache = topology.usable_shared_cache();
  geometry.beyond_cache = touched >= (topology.caches.is_one_mesh() ? cache : 2 * cache);
  if (geometry.beyond_cache && !topology.caches.is_one_mesh())
    geometry.cached_front = geometry.block_bytes / divide_up(touched, cache / 2 + 1);
  geometry.backwards = touched > topology.caches.per_core;
  geometry.is_worth_threads =
      touched / topology.cluster.host_mates(outline.root).size() >= kShortestSharedCall;
  if (outline.route == Route::line) {
    geometry.piece_bytes = round_up(geometry.block_bytes, sizeof(Scalar));
    if (geometry.piece_bytes * std::max(outline.cells, 1) > kLinePayload) return std::nullopt;
  } else if (outline.route == Route::short_slot) {
    geometry.piece_bytes = round_up(geometry.block_bytes, kCacheLine);
    if (geometry.piece_bytes * widening * std::max(outline.cells, 1) > kShortSlotBytes) return std::nullopt;
  } else {
    const std::size_t longest =
        longest_piece(outline, widening, geometry.is_worth_threads ? topology.fewest_threads : 1, topology);
    if (longest == 0) return std::nullopt;
    geometry.piece_bytes =
        std::min(longest, round_up(divide_up(geometry.block_bytes, outline.pieces), kCacheLine));
  }
  geometry.round_bytes = geometry.piece_bytes * outline.pieces;
  geometry.cell_bytes = geometry.piece_bytes * widening;
  // Write-back and swapping spare the other plans a change of owner, unless ranks share cores.
  geometry.streams_to_far_peers = outline.cells > 0 && geometry.piece_bytes >= kShortestStreamedPiece &&
                                  outline.pool != Pool::short_slot &&
                                  (outline.pool == Pool::deep || topology.crowded());
  return geometry;
}

}  // namespace tutti::core
