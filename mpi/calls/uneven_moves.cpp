// The collectives that move blocks of different lengths. Only in MPI_Allgatherv do all ranks know them all.
#include <numeric>

#include "mpi/calls/packing.hpp"

namespace tutti::mpi {
namespace {

// `block_of` gives each rank's, or nothing if it is invalid.
template <class BlockOf>
bool fill(Backing::Blocks& blocks, int ranks, BlockOf block_of) {
  blocks.buffers.resize(ranks);
  blocks.counts.resize(ranks);
  blocks.offsets.resize(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const std::optional<Buffer> block = block_of(rank);
    if (!block) return false;
    blocks.buffers[rank] = *block;
    blocks.counts[rank] = block->bytes();
  }
  return true;
}

// Displacements count extents.
template <class N>
bool describe(Backing::Blocks& blocks, int ranks, const void* base, const N* counts, const N* places, Handle type) {
  if (counts == nullptr || places == nullptr) return false;
  const auto element = buffer_of(base, *std::max_element(counts, counts + ranks), type);
  return element && fill(blocks, ranks, [&](int rank) -> std::optional<Buffer> {
           if (counts[rank] < 0) return std::nullopt;
           return Buffer{offset_by(base, places[rank] * element->type.extent()),
                         static_cast<std::size_t>(counts[rank]), element->type};
         });
}

// Each block has its own datatype, and displacements count bytes.
template <class N>
bool describe(Backing::Blocks& blocks, int ranks, const void* base, const N* counts, const N* places,
              const void* types) {
  if (counts == nullptr || places == nullptr || types == nullptr || library->is_in_place(base)) return false;
  return fill(blocks, ranks, [&](int rank) {
    return buffer_of(offset_by(base, places[rank]), counts[rank], Handle::at(types, rank));
  });
}

template <class N>
Outcome allgatherv(const Call& call, const void* in, N in_count, Handle in_type, void* out, const N* counts,
                   const N* places, Handle out_type) {
  if (!call.is_backed(0)) return Outcome::little_used;
  Backing::Blocks& all = call.backing().out;
  if (!describe(all, call.size(), out, counts, places, out_type)) return Outcome::invalid;
  const auto own = library->is_in_place(in) ? all.buffers[call.rank()] : buffer_of(in, in_count, in_type);
  if (!own) return Outcome::invalid;
  require_equal_bytes(call, own->bytes(), all.counts[call.rank()]);
  return move(call, *own, all, [&](std::byte* from, std::byte* to) {
    return tutti_all_gather_v(call.tutti(), from, to, all.counts.data(), all.offsets.data(), TUTTI_U8);
  });
}

template <class N>
Outcome gatherv(const Call& call, const void* in, N in_count, Handle in_type, void* out, const N* counts,
                const N* places, Handle out_type, int root) {
  if (!call.has_rank(root)) return Outcome::invalid;
  if (!call.is_backed(0)) return Outcome::little_used;
  const bool is_root = call.rank() == root;
  Backing::Blocks& all = call.backing().out;
  if (is_root && !describe(all, call.size(), out, counts, places, out_type)) return Outcome::invalid;
  const auto own = is_root && library->is_in_place(in) ? all.buffers[root] : buffer_of(in, in_count, in_type);
  if (!own) return Outcome::invalid;
  const Buffer nothing{};
  return move(call, *own, is_root ? Side(all) : Side(nothing), [&](std::byte* from, std::byte* to) {
    return tutti_gather_v(call.tutti(), from, own->bytes(), to, all.counts.data(), all.offsets.data(), TUTTI_U8, root);
  });
}

template <class N>
Outcome scatterv(const Call& call, const void* in, const N* counts, const N* places, Handle in_type, void* out,
                 N out_count, Handle out_type, int root) {
  if (!call.has_rank(root)) return Outcome::invalid;
  if (!call.is_backed(0)) return Outcome::little_used;
  const bool is_root = call.rank() == root;
  const bool is_in_place = is_root && library->is_in_place(out);
  Backing::Blocks& all = call.backing().in;
  if (is_root && !describe(all, call.size(), in, counts, places, in_type)) return Outcome::invalid;
  const Buffer nothing{};
  const auto own = is_in_place ? nothing : buffer_of(out, out_count, out_type);
  if (!own) return Outcome::invalid;
  return move(call, is_root ? Side(all) : Side(nothing), *own, [&](std::byte* from, std::byte* to) {
    return tutti_scatter_v(call.tutti(), from, all.counts.data(), all.offsets.data(),
                           is_in_place ? from + all.offsets[root] : to, is_in_place ? all.counts[root] : own->bytes(),
                           TUTTI_U8, root);
  });
}

template <class N, class Types>
Outcome uneven_alltoall(const Call& call, const void* in, const N* in_counts, const N* in_places, Types in_types,
                        void* out, const N* out_counts, const N* out_places, Types out_types) {
  if (!call.is_backed(0)) return Outcome::little_used;
  Backing::Blocks& sent = call.backing().in;
  Backing::Blocks& expected = call.backing().out;
  if (!describe(expected, call.size(), out, out_counts, out_places, out_types)) return Outcome::invalid;
  if (library->is_in_place(in))
    sent = expected;
  else if (!describe(sent, call.size(), in, in_counts, in_places, in_types))
    return Outcome::invalid;
  return move(call, sent, expected, [&](std::byte* from, std::byte* to) {
    return tutti_all_to_all_v(call.tutti(), from, sent.counts.data(), sent.offsets.data(), to,
                              expected.counts.data(), expected.offsets.data(), TUTTI_U8);
  });
}

template <class N>
constexpr auto kAlltoallv = uneven_alltoall<N, Handle>;
template <class N>
constexpr auto kAlltoallw = uneven_alltoall<N, const void*>;

}  // namespace

void put_uneven_moves(RoutineTable& table) {
  TUTTI_MPI_PUT_TWINS(table, Allgatherv, allgatherv);
  TUTTI_MPI_PUT_TWINS(table, Gatherv, gatherv);
  TUTTI_MPI_PUT_TWINS(table, Scatterv, scatterv);
  TUTTI_MPI_PUT_TWINS(table, Alltoallv, kAlltoallv);
  TUTTI_MPI_PUT_TWINS(table, Alltoallw, kAlltoallw);
}

}  // namespace tutti::mpi
