// Calls in a group or on a stream stay on the host.
#include "detour/mirror.hpp"

using namespace tutti::test;

namespace {

using Range = Mirror::Range;

// Takes the blocking function, its asynchronous twin, and their arguments.
template <class... Parameters>
tutti_status on_gpu(tutti_status (*blocking)(Parameters...), auto enqueue, const std::vector<Range>& buffers,
                    std::type_identity_t<Parameters>... arguments) {
  if (const bool is_in_group = tutti_group_use_stream(nullptr) == TUTTI_OK; is_in_group)
    return blocking(arguments...);
  const Mirror mirror(own_stream(), buffers);
  const auto mirrored = [&]<class T>(T argument) {
    if constexpr (std::is_same_v<T, void*> || std::is_same_v<T, const void*>)
      return mirror(argument);
    else
      return argument;
  };
  tutti_request* request = nullptr;
  tutti_status status = enqueue(mirrored(arguments)..., own_stream().queue().get(), &request);
  if (status == TUTTI_OK) status = tutti_request_wait(request);
  // This is what it does to a blocking call.
  if (status == TUTTI_INTERRUPTED && tutti_comm_abort(std::get<0>(std::tuple(arguments...))) == TUTTI_OK)
    while (status == TUTTI_INTERRUPTED) status = tutti_request_wait(request);
  tutti_request_destroy(request);
  // Even after a failure the stream must come to its end.
  mirror.copy_back();
  return status;
}

#define TUTTI_ON_GPU(function, ...) on_gpu(TUTTI_ORIGINAL(function), function##_async, __VA_ARGS__)

// The buffers of one call.
struct Sizer {
  Range one(const void* memory, size_t count) const { return {memory, count * tutti_type_size(type)}; }
  Range each(const void* memory, size_t count) const { return one(memory, count * ranks); }
  Range uneven(const void* memory, const size_t* counts, const size_t* offsets) const {
    size_t reach = 0;
    for (int block = 0; counts != nullptr && block < ranks; ++block)
      if (counts[block] != 0)
        reach = std::max(reach, (offsets != nullptr ? offsets[block] : reach) + counts[block]);
    return one(memory, reach);
  }
  Range on_root(int root, Range range) const { return rank == root ? range : Range{}; }

  tutti_comm* comm;
  tutti_type type;
  int rank = tutti_comm_rank(comm);
  int ranks = tutti_comm_size(comm);
};

}  // namespace

tutti_status tutti_all_reduce(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                              tutti_op op) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_all_reduce, {of.one(in, count), of.one(out, count)}, comm, in, out, count, type,
                      op);
}

tutti_status tutti_reduce(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                          tutti_op op, int root) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_reduce, {of.one(in, count), of.on_root(root, of.one(out, count))}, comm, in, out,
                      count, type, op, root);
}

tutti_status tutti_broadcast(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                             int root) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_broadcast, {of.on_root(root, of.one(in, count)), of.one(out, count)}, comm, in,
                      out, count, type, root);
}

tutti_status tutti_reduce_scatter(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                  tutti_type type, tutti_op op) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_reduce_scatter, {of.each(in, count_per_rank), of.one(out, count_per_rank)}, comm,
                      in, out, count_per_rank, type, op);
}

tutti_status tutti_all_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                              tutti_type type) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_all_gather, {of.one(in, count_per_rank), of.each(out, count_per_rank)}, comm, in,
                      out, count_per_rank, type);
}

tutti_status tutti_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank, tutti_type type,
                          int root) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_gather,
                      {of.one(in, count_per_rank), of.on_root(root, of.each(out, count_per_rank))}, comm, in,
                      out, count_per_rank, type, root);
}

tutti_status tutti_scatter(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                           tutti_type type, int root) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_scatter,
                      {of.on_root(root, of.each(in, count_per_rank)), of.one(out, count_per_rank)}, comm, in,
                      out, count_per_rank, type, root);
}

tutti_status tutti_all_to_all(tutti_comm* comm, const void* in, void* out, size_t count_per_pair,
                              tutti_type type) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_all_to_all, {of.each(in, count_per_pair), of.each(out, count_per_pair)}, comm, in,
                      out, count_per_pair, type);
}

tutti_status tutti_barrier(tutti_comm* comm) { return TUTTI_ON_GPU(tutti_barrier, {}, comm); }

tutti_status tutti_reduce_scatter_v(tutti_comm* comm, const void* in, const size_t* counts,
                                    const size_t* offsets, void* out, tutti_type type, tutti_op op) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_reduce_scatter_v, {of.uneven(in, counts, offsets), of.one(out, counts[of.rank])},
                      comm, in, counts, offsets, out, type, op);
}

tutti_status tutti_all_gather_v(tutti_comm* comm, const void* in, void* out, const size_t* counts,
                                const size_t* offsets, tutti_type type) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_all_gather_v, {of.one(in, counts[of.rank]), of.uneven(out, counts, offsets)},
                      comm, in, out, counts, offsets, type);
}

tutti_status tutti_gather_v(tutti_comm* comm, const void* in, size_t count, void* out, const size_t* counts,
                            const size_t* offsets, tutti_type type, int root) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_gather_v, {of.one(in, count), of.on_root(root, of.uneven(out, counts, offsets))},
                      comm, in, count, out, counts, offsets, type, root);
}

tutti_status tutti_scatter_v(tutti_comm* comm, const void* in, const size_t* counts, const size_t* offsets,
                             void* out, size_t count, tutti_type type, int root) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_scatter_v, {of.on_root(root, of.uneven(in, counts, offsets)), of.one(out, count)},
                      comm, in, counts, offsets, out, count, type, root);
}

tutti_status tutti_all_to_all_v(tutti_comm* comm, const void* in, const size_t* in_counts,
                                const size_t* in_offsets, void* out, const size_t* out_counts,
                                const size_t* out_offsets, tutti_type type) {
  const Sizer of{comm, type};
  return TUTTI_ON_GPU(tutti_all_to_all_v,
                      {of.uneven(in, in_counts, in_offsets), of.uneven(out, out_counts, out_offsets)}, comm,
                      in, in_counts, in_offsets, out, out_counts, out_offsets, type);
}

tutti_status tutti_all_to_all_matrix(tutti_comm* comm, const void* in, void* out, const size_t* matrix,
                                     tutti_type type) {
  const Sizer of{comm, type};
  size_t sent = 0;
  size_t received = 0;
  for (int peer = 0; peer < of.ranks; ++peer) {
    sent += matrix[of.rank * of.ranks + peer];
    received += matrix[peer * of.ranks + of.rank];
  }
  return TUTTI_ON_GPU(tutti_all_to_all_matrix, {of.one(in, sent), of.one(out, received)}, comm, in, out,
                      matrix, type);
}

tutti_status tutti_send(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer, int tag) {
  return TUTTI_ON_GPU(tutti_send, {Sizer{comm, type}.one(in, count)}, comm, in, count, type, peer, tag);
}

tutti_status tutti_recv(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer, int tag,
                        int* sender) {
  return TUTTI_ON_GPU(tutti_recv, {Sizer{comm, type}.one(out, count)}, comm, out, count, type, peer, tag,
                      sender);
}
