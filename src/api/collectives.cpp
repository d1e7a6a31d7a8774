#include <array>
#include <memory_resource>

#include "api/submission.hpp"
#include "collective/collective_call.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

[[gnu::noinline]] void run_any(tutti_comm* comm, const Arguments& arguments) {
  run_or_group<CollectiveCall>(comm, arguments);
}

[[gnu::always_inline]] inline tutti_status call(tutti_comm* comm, const Arguments& arguments,
                                                const char* function = __builtin_FUNCTION()) noexcept try {
  CollectiveEngine& engine = require_own(comm).state->collectives;
  // A copy, so that the compiler may keep the original in registers.
  if (find_open_group() != nullptr || !CollectiveCall::run_if_plain(engine, arguments)) [[unlikely]]
    run_any(comm, Arguments(arguments));
  return TUTTI_OK;
} catch (...) {
  return report_current_error(function);
}

tutti_status call(tutti_comm* comm, Arguments arguments, const UnevenCounts& uneven,
                  const char* function = __builtin_FUNCTION()) {
  arguments.uneven = &uneven;
  // Beside the work for more ranks than this, an allocation costs nothing.
  constexpr std::size_t kRanksOnTheStack = 256;
  alignas(Extent) std::array<std::byte, sizeof(Extent) * 6 * kRanksOnTheStack> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  return guard([&] { run_or_group<CollectiveCall>(comm, arguments, &arena); }, function);
}

[[gnu::always_inline]] inline tutti_status call_async(tutti_comm* comm, const Arguments& arguments,
                                                      tutti_stream* stream, tutti_request** request,
                                                      const char* function = __builtin_FUNCTION()) noexcept
    try {
  enqueue<CollectiveCall>(comm, arguments, stream, request);
  return TUTTI_OK;
} catch (...) {
  return report_current_error(function);
}

tutti_status call_async(tutti_comm* comm, Arguments arguments, const UnevenCounts& uneven,
                        tutti_stream* stream, tutti_request** request,
                        const char* function = __builtin_FUNCTION()) {
  arguments.uneven = &uneven;
  return call_async(comm, arguments, stream, request, function);
}

}  // namespace

tutti_status tutti_all_reduce(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                              tutti_op op) {
  return call(comm, {Routine::all_reduce, in, out, count, type, op});
}

tutti_status tutti_all_reduce_async(tutti_comm* comm, const void* in, void* out, size_t count,
                                    tutti_type type, tutti_op op, tutti_stream* stream,
                                    tutti_request** request) {
  return call_async(comm, {Routine::all_reduce, in, out, count, type, op}, stream, request);
}

tutti_status tutti_reduce(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                          tutti_op op, int root) {
  return call(comm, {Routine::reduce, in, out, count, type, op, root});
}

tutti_status tutti_reduce_async(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                                tutti_op op, int root, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::reduce, in, out, count, type, op, root}, stream, request);
}

tutti_status tutti_broadcast(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                             int root) {
  return call(comm, {Routine::broadcast, in, out, count, type, TUTTI_SUM, root});
}

tutti_status tutti_broadcast_async(tutti_comm* comm, const void* in, void* out, size_t count, tutti_type type,
                                   int root, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::broadcast, in, out, count, type, TUTTI_SUM, root}, stream, request);
}

tutti_status tutti_reduce_scatter(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                  tutti_type type, tutti_op op) {
  return call(comm, {Routine::reduce_scatter, in, out, count_per_rank, type, op});
}

tutti_status tutti_reduce_scatter_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                        tutti_type type, tutti_op op, tutti_stream* stream,
                                        tutti_request** request) {
  return call_async(comm, {Routine::reduce_scatter, in, out, count_per_rank, type, op}, stream, request);
}

tutti_status tutti_all_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                              tutti_type type) {
  return call(comm, {Routine::all_gather, in, out, count_per_rank, type});
}

tutti_status tutti_all_gather_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                    tutti_type type, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::all_gather, in, out, count_per_rank, type}, stream, request);
}

tutti_status tutti_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank, tutti_type type,
                          int root) {
  return call(comm, {Routine::gather, in, out, count_per_rank, type, TUTTI_SUM, root});
}

tutti_status tutti_gather_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                tutti_type type, int root, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::gather, in, out, count_per_rank, type, TUTTI_SUM, root}, stream, request);
}

tutti_status tutti_scatter(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                           tutti_type type, int root) {
  return call(comm, {Routine::scatter, in, out, count_per_rank, type, TUTTI_SUM, root});
}

tutti_status tutti_scatter_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                 tutti_type type, int root, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::scatter, in, out, count_per_rank, type, TUTTI_SUM, root}, stream,
                    request);
}

tutti_status tutti_all_to_all(tutti_comm* comm, const void* in, void* out, size_t count_per_pair,
                              tutti_type type) {
  return call(comm, {Routine::all_to_all, in, out, count_per_pair, type});
}

tutti_status tutti_all_to_all_async(tutti_comm* comm, const void* in, void* out, size_t count_per_pair,
                                    tutti_type type, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::all_to_all, in, out, count_per_pair, type}, stream, request);
}

tutti_status tutti_barrier(tutti_comm* comm) { return call(comm, {Routine::barrier}); }

tutti_status tutti_barrier_async(tutti_comm* comm, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::barrier}, stream, request);
}

tutti_status tutti_reduce_scatter_v(tutti_comm* comm, const void* in, const size_t* counts,
                                    const size_t* offsets, void* out, tutti_type type, tutti_op op) {
  return call(comm, {Routine::reduce_scatter_v, in, out, 0, type, op}, {.in = {counts, offsets}});
}

tutti_status tutti_reduce_scatter_v_async(tutti_comm* comm, const void* in, const size_t* counts,
                                          const size_t* offsets, void* out, tutti_type type, tutti_op op,
                                          tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::reduce_scatter_v, in, out, 0, type, op}, {.in = {counts, offsets}},
                    stream, request);
}

tutti_status tutti_all_gather_v(tutti_comm* comm, const void* in, void* out, const size_t* counts,
                                const size_t* offsets, tutti_type type) {
  return call(comm, {Routine::all_gather_v, in, out, 0, type}, {.out = {counts, offsets}});
}

tutti_status tutti_all_gather_v_async(tutti_comm* comm, const void* in, void* out, const size_t* counts,
                                      const size_t* offsets, tutti_type type, tutti_stream* stream,
                                      tutti_request** request) {
  return call_async(comm, {Routine::all_gather_v, in, out, 0, type}, {.out = {counts, offsets}}, stream,
                    request);
}

tutti_status tutti_gather_v(tutti_comm* comm, const void* in, size_t count, void* out, const size_t* counts,
                            const size_t* offsets, tutti_type type, int root) {
  return call(comm, {Routine::gather_v, in, out, count, type, TUTTI_SUM, root}, {.out = {counts, offsets}});
}

tutti_status tutti_gather_v_async(tutti_comm* comm, const void* in, size_t count, void* out,
                                  const size_t* counts, const size_t* offsets, tutti_type type, int root,
                                  tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::gather_v, in, out, count, type, TUTTI_SUM, root},
                    {.out = {counts, offsets}}, stream, request);
}

tutti_status tutti_scatter_v(tutti_comm* comm, const void* in, const size_t* counts, const size_t* offsets,
                             void* out, size_t count, tutti_type type, int root) {
  return call(comm, {Routine::scatter_v, in, out, count, type, TUTTI_SUM, root}, {.in = {counts, offsets}});
}

tutti_status tutti_scatter_v_async(tutti_comm* comm, const void* in, const size_t* counts,
                                   const size_t* offsets, void* out, size_t count, tutti_type type, int root,
                                   tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::scatter_v, in, out, count, type, TUTTI_SUM, root},
                    {.in = {counts, offsets}}, stream, request);
}

tutti_status tutti_all_to_all_v(tutti_comm* comm, const void* in, const size_t* in_counts,
                                const size_t* in_offsets, void* out, const size_t* out_counts,
                                const size_t* out_offsets, tutti_type type) {
  return call(comm, {Routine::all_to_all_v, in, out, 0, type},
              {.in = {in_counts, in_offsets}, .out = {out_counts, out_offsets}});
}

tutti_status tutti_all_to_all_v_async(tutti_comm* comm, const void* in, const size_t* in_counts,
                                      const size_t* in_offsets, void* out, const size_t* out_counts,
                                      const size_t* out_offsets, tutti_type type, tutti_stream* stream,
                                      tutti_request** request) {
  return call_async(comm, {Routine::all_to_all_v, in, out, 0, type},
                    {.in = {in_counts, in_offsets}, .out = {out_counts, out_offsets}}, stream, request);
}

tutti_status tutti_all_to_all_matrix(tutti_comm* comm, const void* in, void* out, const size_t* matrix,
                                     tutti_type type) {
  return call(comm, {Routine::all_to_all_matrix, in, out, 0, type}, {.matrix = matrix});
}

tutti_status tutti_all_to_all_matrix_async(tutti_comm* comm, const void* in, void* out, const size_t* matrix,
                                           tutti_type type, tutti_stream* stream, tutti_request** request) {
  return call_async(comm, {Routine::all_to_all_matrix, in, out, 0, type}, {.matrix = matrix}, stream,
                    request);
}
