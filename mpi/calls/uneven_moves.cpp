// The collectives that move blocks of different lengths. Only in MPI_Allgatherv do all ranks know them all.
#include "mpi/calls/envelopes.hpp"

namespace tutti::mpi {
namespace {

// Among more ranks, most blocks of an all-to-all tend to be empty, and Tutti's own call skips those.
constexpr int kMostRanksWithEnvelopes = 32;

// For lengths that only pairs know. `even` makes the call on envelopes, and `uneven` that on the backing's
// arrays.
template <class Sent, class Expected, class Even, class Uneven>
Outcome move_pairwise(const Call& call, const Sent& sent, const Expected& expected, std::size_t longest,
                      Even even, Uneven uneven) {
  Backing::History& history = history_of(call);
  if (history.envelope == 0)
    return move_or_leave(call, side_of(Sent(sent), call.backing().in),
                         side_of(Expected(expected), call.backing().out), longest, std::ref(uneven));
  move_in_envelopes(call, history.envelope, sent, expected, even);
  record_call(call, history, longest,
              longest >= kShortestLongBlock && !(are_basic(sent) && are_basic(expected)));
  return Outcome::taken;
}

template <class N>
Outcome allgatherv(const Call& call, const void* in, N in_count, Handle in_type, void* out, const N* counts,
                   const N* places, Handle out_type) {
  UnevenBlocks<N> all;
  if (!all.read(call.size(), out, counts, places, out_type)) return Outcome::invalid;
  const auto own = library->is_in_place(in) ? all[call.rank()] : buffer_of(in, in_count, in_type);
  if (!own) return Outcome::invalid;
  const std::size_t longest = longest_of(all);
  if (!call.is_backed(longest)) return Outcome::little_used;
  require_equal_bytes(call.rank(), own->bytes(), call.rank(), all[call.rank()].bytes());
  Backing::Blocks& room = call.backing().out;
  if (const std::size_t size = envelope_for(longest, call.size())) {
    call.backing().make_room_for_envelopes(size);
    move_in_envelopes(call, size, OneBlock{*own, call.rank()}, all,
                      [&](std::byte* from, std::byte* to, std::size_t) {
                        return tutti_all_gather(call.tutti(), from, to, size, TUTTI_I8);
                      });
    return Outcome::taken;
  }
  // It is never left to MPI, which would gain little, and Open MPI 4 hangs if the ranks' datatypes differ.
  move_packed(call, *own, side_of(all, room), [&](std::byte* from, std::byte* to) {
    return tutti_all_gather_v(call.tutti(), from, to, room.counts.data(), room.offsets.data(), TUTTI_U8);
  });
  return Outcome::taken;
}

// A rank's own block in a call with a root, and on the root all of them.
template <class N>
std::optional<Buffer> read_rooted(const Call& call, int root, const void* one, N count, Handle type_of_one,
                                  UnevenBlocks<N>& all, const void* base, const N* counts, const N* places,
                                  Handle type_of_all) {
  if (!call.has_rank(root)) return std::nullopt;
  const bool is_root = call.rank() == root;
  if (is_root && !all.read(call.size(), base, counts, places, type_of_all)) return std::nullopt;
  if (!is_root || !library->is_in_place(one)) return buffer_of(one, count, type_of_one);
  all.leave_out(root);
  return kNothing;
}

template <class N>
Outcome gatherv(const Call& call, const void* in, N in_count, Handle in_type, void* out, const N* counts,
                const N* places, Handle out_type, int root) {
  UnevenBlocks<N> all;
  const auto own = read_rooted(call, root, in, in_count, in_type, all, out, counts, places, out_type);
  if (!own) return Outcome::invalid;
  if (!call.is_backed(0)) return Outcome::little_used;
  const std::size_t bytes = own->bytes();
  return move_pairwise(
      call, OneBlock{*own, root}, all, bytes,
      [&](std::byte* from, std::byte* to, std::size_t size) {
        return tutti_gather(call.tutti(), from, to, size, TUTTI_I8, root);
      },
      [&call, bytes, root](std::byte* from, std::byte* to) {
        const Backing::Blocks& room = call.backing().out;
        return tutti_gather_v(call.tutti(), from, bytes, to, room.counts.data(), room.offsets.data(),
                              TUTTI_U8, root);
      });
}

template <class N>
Outcome scatterv(const Call& call, const void* in, const N* counts, const N* places, Handle in_type,
                 void* out, N out_count, Handle out_type, int root) {
  UnevenBlocks<N> all;
  const auto own = read_rooted(call, root, out, out_count, out_type, all, in, counts, places, in_type);
  if (!own) return Outcome::invalid;
  if (!call.is_backed(0)) return Outcome::little_used;
  const std::size_t bytes = own->bytes();
  return move_pairwise(
      call, all, OneBlock{*own, root}, bytes,
      [&](std::byte* from, std::byte* to, std::size_t size) {
        return tutti_scatter(call.tutti(), from, to, size, TUTTI_I8, root);
      },
      [&call, bytes, root](std::byte* from, std::byte* to) {
        const Backing::Blocks& room = call.backing().in;
        return tutti_scatter_v(call.tutti(), from, room.counts.data(), room.offsets.data(), to, bytes,
                               TUTTI_U8, root);
      });
}

template <class Blocks>
Outcome exchange(const Call& call, const Blocks& sent, const Blocks& expected) {
  if (call.size() > kMostRanksWithEnvelopes) history_of(call).envelope = 0;
  return move_pairwise(
      call, sent, expected, longest_of(sent),
      [&](std::byte* from, std::byte* to, std::size_t size) {
        return tutti_all_to_all(call.tutti(), from, to, size, TUTTI_I8);
      },
      [&call](std::byte* from, std::byte* to) {
        const Backing& room = call.backing();
        return tutti_all_to_all_v(call.tutti(), from, room.in.counts.data(), room.in.offsets.data(), to,
                                  room.out.counts.data(), room.out.offsets.data(), TUTTI_U8);
      });
}

template <class N>
Outcome alltoallv(const Call& call, const void* in, const N* in_counts, const N* in_places, Handle in_type,
                  void* out, const N* out_counts, const N* out_places, Handle out_type) {
  UnevenBlocks<N> expected;
  if (!expected.read(call.size(), out, out_counts, out_places, out_type)) return Outcome::invalid;
  UnevenBlocks<N> sent = expected;
  if (!library->is_in_place(in) && !sent.read(call.size(), in, in_counts, in_places, in_type))
    return Outcome::invalid;
  if (!call.is_backed(0)) return Outcome::little_used;
  return exchange(call, sent, expected);
}

template <class N>
Outcome alltoallw(const Call& call, const void* in, const N* in_counts, const N* in_places,
                  const void* in_types, void* out, const N* out_counts, const N* out_places,
                  const void* out_types) {
  if (!call.is_backed(0)) return Outcome::little_used;
  MixedBlocks expected(call.backing().out.buffers);
  MixedBlocks sent(call.backing().in.buffers);
  if (!expected.read(call.size(), out, out_counts, out_places, out_types)) return Outcome::invalid;
  if (!library->is_in_place(in) && !sent.read(call.size(), in, in_counts, in_places, in_types))
    return Outcome::invalid;
  return exchange(call, library->is_in_place(in) ? expected : sent, expected);
}

}  // namespace

void put_uneven_moves(RoutineTable& table) {
  TUTTI_MPI_PUT_TWINS(table, Allgatherv, allgatherv);
  TUTTI_MPI_PUT_TWINS(table, Gatherv, gatherv);
  TUTTI_MPI_PUT_TWINS(table, Scatterv, scatterv);
  TUTTI_MPI_PUT_TWINS(table, Alltoallv, alltoallv);
  TUTTI_MPI_PUT_TWINS(table, Alltoallw, alltoallw);
}

}  // namespace tutti::mpi
