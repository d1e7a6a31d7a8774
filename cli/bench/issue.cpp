#include "cli/bench/issue.hpp"

#include <tutti/stream.hpp>

namespace tutti::cli {
namespace {

tutti_status call_collective(tutti_comm* comm, const Task& task, const void* in, void* out, tutti_op op) {
  using enum core::Collective;
  switch (task.collective) {
    case all_reduce: return tutti_all_reduce(comm, in, out, task.count, task.type, op);
    case reduce: return tutti_reduce(comm, in, out, task.count, task.type, op, task.root);
    case broadcast: return tutti_broadcast(comm, in, out, task.count, task.type, task.root);
    case reduce_scatter: return tutti_reduce_scatter(comm, in, out, task.count, task.type, op);
    case all_gather: return tutti_all_gather(comm, in, out, task.count, task.type);
    case gather: return tutti_gather(comm, in, out, task.count, task.type, task.root);
    case scatter: return tutti_scatter(comm, in, out, task.count, task.type, task.root);
    case all_to_all: return tutti_all_to_all(comm, in, out, task.count, task.type);
    default: return tutti_barrier(comm);
  }
}

}  // namespace

void issue(tutti_comm* comm, const Task& task, const Workload& data, tutti_op op) {
  if (!task.ring) return check(call_collective(comm, task, data.in(), data.out(), op));
  const int rank = tutti_comm_rank(comm);
  Group group;
  check(tutti_send(comm, data.in(), task.count, task.type, (rank + 1) % task.ranks, 0));
  check(
      tutti_recv(comm, data.out(), task.count, task.type, (rank + task.ranks - 1) % task.ranks, 0, nullptr));
  group.end();
}

}  // namespace tutti::cli
