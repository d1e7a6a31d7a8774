// The collectives that move blocks of one length, which all ranks know. Arguments that mean nothing on a rank
// may hold anything there, and are never looked at.
#include "mpi/calls/packing.hpp"

namespace tutti::mpi {
namespace {

Outcome barrier(const Call& call) {
  if (!call.is_backed(0)) return Outcome::little_used;
  check(tutti_barrier(call.tutti()));
  return Outcome::taken;
}

template <class N>
Outcome bcast(const Call& call, void* data, N count, Handle type, int root) {
  const auto buffer = buffer_of(data, count, type);
  if (!buffer || !call.has_rank(root)) return Outcome::invalid;
  const std::size_t bytes = buffer->bytes();
  if (!call.is_backed(bytes)) return Outcome::little_used;
  const bool is_root = call.rank() == root;
  return move_even(call, is_root ? *buffer : kNothing, is_root ? kNothing : *buffer, bytes,
                   [=, comm = call.tutti()](std::byte* in, std::byte* out) {
                     std::byte* const place = is_root ? in : out;
                     return tutti_broadcast(comm, place, place, bytes, TUTTI_U8, root);
                   });
}

// A rank's own block, and on the ranks that have one for each rank, the first of those.
struct OneAndAll {
  // Empty if the arguments are invalid.
  static std::optional<OneAndAll> of(const Call& call, const void* one, Count count_of_one,
                                     Handle type_of_one, bool has_all, const void* all, Count count_of_each,
                                     Handle type_of_all) {
    const auto first = has_all ? buffer_of(all, count_of_each, type_of_all) : kNothing;
    if (!first) return std::nullopt;
    const bool is_in_place = has_all && library->is_in_place(one);
    const auto own =
        is_in_place ? block_number(call.rank(), *first) : buffer_of(one, count_of_one, type_of_one);
    if (!own) return std::nullopt;
    return OneAndAll{*own, all_blocks(call.size(), *first), has_all ? first->bytes() : own->bytes(),
                     is_in_place};
  }

  Buffer one;
  Buffer all;
  // Of one block of `all`, if this rank has that.
  std::size_t bytes;
  bool is_in_place;
};

// `run` makes Tutti's call, with the communicator, both buffers and the bytes of a block.
template <class Run>
Outcome gather_blocks(const Call& call, const std::optional<OneAndAll>& blocks, Run run) {
  if (!blocks) return Outcome::invalid;
  const std::size_t bytes = blocks->bytes;
  if (!call.is_backed(bytes)) return Outcome::little_used;
  require_equal_bytes(call.rank(), blocks->one.bytes(), call.rank(), bytes);
  return move_even(
      call, blocks->one, blocks->all, bytes,
      [=, comm = call.tutti()](std::byte* one, std::byte* all) { return run(comm, one, all, bytes); });
}

template <class N>
Outcome allgather(const Call& call, const void* in, N in_count, Handle in_type, void* out, N out_count,
                  Handle out_type) {
  return gather_blocks(call, OneAndAll::of(call, in, in_count, in_type, true, out, out_count, out_type),
                       [](auto... arguments) { return tutti_all_gather(arguments..., TUTTI_U8); });
}

template <class N>
Outcome gather(const Call& call, const void* in, N in_count, Handle in_type, void* out, N out_count,
               Handle out_type, int root) {
  if (!call.has_rank(root)) return Outcome::invalid;
  return gather_blocks(
      call, OneAndAll::of(call, in, in_count, in_type, call.rank() == root, out, out_count, out_type),
      [root](auto... arguments) { return tutti_gather(arguments..., TUTTI_U8, root); });
}

template <class N>
Outcome scatter(const Call& call, const void* in, N in_count, Handle in_type, void* out, N out_count,
                Handle out_type, int root) {
  if (!call.has_rank(root)) return Outcome::invalid;
  const auto blocks =
      OneAndAll::of(call, out, out_count, out_type, call.rank() == root, in, in_count, in_type);
  if (!blocks) return Outcome::invalid;
  const std::size_t bytes = blocks->bytes;
  if (!call.is_backed(bytes)) return Outcome::little_used;
  require_equal_bytes(call.rank(), bytes, call.rank(), blocks->one.bytes());
  const bool is_in_place = blocks->is_in_place;
  // In place nothing is written, since the root's buffer may be read-only.
  return move_even(call, blocks->all, is_in_place ? kNothing : blocks->one, bytes,
                   [=, comm = call.tutti()](std::byte* all, std::byte* one) {
                     return tutti_scatter(comm, all, is_in_place ? all + root * bytes : one, bytes, TUTTI_U8,
                                          root);
                   });
}

template <class N>
Outcome alltoall(const Call& call, const void* in, N in_count, Handle in_type, void* out, N out_count,
                 Handle out_type) {
  const auto expected = buffer_of(out, out_count, out_type);
  const auto sent = library->is_in_place(in) ? expected : buffer_of(in, in_count, in_type);
  if (!expected || !sent) return Outcome::invalid;
  const std::size_t bytes = expected->bytes();
  if (!call.is_backed(bytes)) return Outcome::little_used;
  require_equal_bytes(call.rank(), sent->bytes(), call.rank(), bytes);
  return move_even(call, all_blocks(call.size(), *sent), all_blocks(call.size(), *expected), bytes,
                   [=, comm = call.tutti()](std::byte* from, std::byte* to) {
                     return tutti_all_to_all(comm, from, to, bytes, TUTTI_U8);
                   });
}

}  // namespace

void put_moves(RoutineTable& table) {
  put_collective<Routine::Barrier, barrier>(table);
  TUTTI_MPI_PUT_TWINS(table, Bcast, bcast);
  TUTTI_MPI_PUT_TWINS(table, Allgather, allgather);
  TUTTI_MPI_PUT_TWINS(table, Gather, gather);
  TUTTI_MPI_PUT_TWINS(table, Scatter, scatter);
  TUTTI_MPI_PUT_TWINS(table, Alltoall, alltoall);
}

}  // namespace tutti::mpi
