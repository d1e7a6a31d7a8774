#include "api/submission.hpp"
#include "collective/permuted_call.hpp"

using namespace tutti::api;
using namespace tutti::core;

tutti_status tutti_all_reduce_permuted(tutti_comm* comm, void* data, const tutti_axis* axes, int axis_count,
                                       tutti_type type, tutti_op op) {
  const PermutedArguments arguments{Routine::all_reduce, data, axes, axis_count, type, op};
  return guard([&] { run_or_group<PermutedCall>(comm, arguments); });
}

tutti_status tutti_all_reduce_permuted_async(tutti_comm* comm, void* data, const tutti_axis* axes,
                                             int axis_count, tutti_type type, tutti_op op,
                                             tutti_stream* stream, tutti_request** request) {
  const PermutedArguments arguments{Routine::all_reduce, data, axes, axis_count, type, op};
  return guard([&] { enqueue<PermutedCall>(comm, arguments, stream, request); });
}

tutti_status tutti_reduce_permuted(tutti_comm* comm, void* data, const tutti_axis* axes, int axis_count,
                                   tutti_type type, tutti_op op, int root) {
  const PermutedArguments arguments{Routine::reduce, data, axes, axis_count, type, op, root};
  return guard([&] { run_or_group<PermutedCall>(comm, arguments); });
}

tutti_status tutti_reduce_permuted_async(tutti_comm* comm, void* data, const tutti_axis* axes, int axis_count,
                                         tutti_type type, tutti_op op, int root, tutti_stream* stream,
                                         tutti_request** request) {
  const PermutedArguments arguments{Routine::reduce, data, axes, axis_count, type, op, root};
  return guard([&] { enqueue<PermutedCall>(comm, arguments, stream, request); });
}

tutti_status tutti_broadcast_permuted(tutti_comm* comm, void* data, const tutti_axis* axes, int axis_count,
                                      tutti_type type, int root) {
  const PermutedArguments arguments{Routine::broadcast, data, axes, axis_count, type, TUTTI_SUM, root};
  return guard([&] { run_or_group<PermutedCall>(comm, arguments); });
}

tutti_status tutti_broadcast_permuted_async(tutti_comm* comm, void* data, const tutti_axis* axes,
                                            int axis_count, tutti_type type, int root, tutti_stream* stream,
                                            tutti_request** request) {
  const PermutedArguments arguments{Routine::broadcast, data, axes, axis_count, type, TUTTI_SUM, root};
  return guard([&] { enqueue<PermutedCall>(comm, arguments, stream, request); });
}
