// What each collective means, stated once for the argument checks, the checker and the benchmark.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tutti::core {

enum class Collective : std::uint8_t {
  all_reduce,
  reduce,
  broadcast,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
  barrier,
};

// A buffer is absent, one block, or one block for each rank.
enum class Shape : std::uint8_t { none, whole, per_rank };

struct Side {
  Shape shape = Shape::none;
  bool root_only = false;

  constexpr bool exists_on(int rank, int root) const {
    return shape != Shape::none && (!root_only || rank == root);
  }
  // An algorithm may cut a whole buffer into `slices` blocks.
  constexpr int blocks(int ranks, int slices = 1) const { return shape == Shape::per_rank ? ranks : slices; }
};

// An output block holds input block `block` of `rank`, or that of all ranks if the collective reduces.
struct Origin {
  int rank;
  int block;
};

// In place, input block `in` and output block `out` are the same memory, and so are those that follow.
struct Alias {
  int in;
  int out;
};

struct Meaning {
  std::string_view name;
  Side in;
  Side out;
  bool reduces = false;

  constexpr bool rooted() const { return in.root_only || out.root_only; }
  constexpr bool moves_data() const { return in.shape != Shape::none; }
  constexpr bool sliceable() const { return in.shape == Shape::whole && out.shape == Shape::whole; }

  constexpr Origin origin(int rank, int block, int root) const {
    const int source_block = in.shape == Shape::per_rank ? rank : sliceable() ? block : 0;
    if (reduces) return {0, source_block};
    return {out.shape == Shape::per_rank ? block : root, source_block};
  }

  // Buffers of one shape coincide. Otherwise the smaller one is this rank's block of the larger.
  constexpr Alias alias(int rank) const {
    if (in.shape == out.shape) return {0, 0};
    return in.shape == Shape::per_rank ? Alias{rank, 0} : Alias{0, rank};
  }
};

// Indexed by Collective.
inline constexpr auto kMeanings = std::to_array<Meaning>({
    {"all_reduce", {Shape::whole}, {Shape::whole}, true},
    {"reduce", {Shape::whole}, {Shape::whole, true}, true},
    {"broadcast", {Shape::whole, true}, {Shape::whole}},
    {"reduce_scatter", {Shape::per_rank}, {Shape::whole}, true},
    {"all_gather", {Shape::whole}, {Shape::per_rank}},
    {"gather", {Shape::whole}, {Shape::per_rank, true}},
    {"scatter", {Shape::per_rank, true}, {Shape::whole}},
    {"all_to_all", {Shape::per_rank}, {Shape::per_rank}},
    {"barrier", {}, {}},
});

inline constexpr auto kCollectiveNames = [] {
  std::array<std::string_view, kMeanings.size()> names;
  for (std::size_t index = 0; index < names.size(); ++index) names[index] = kMeanings[index].name;
  return names;
}();

constexpr const Meaning& meaning_of(Collective collective) {
  return kMeanings[static_cast<std::size_t>(collective)];
}

constexpr std::optional<Collective> find_collective(std::string_view name) {
  for (std::size_t index = 0; index < kMeanings.size(); ++index)
    if (kMeanings[index].name == name) return static_cast<Collective>(index);
  return std::nullopt;
}

}  // namespace tutti::core
