// The functions of MPI that XLA calls, as far as it uses them. Any of its threads may.
#include <algorithm>
#include <vector>

#include "collectives.hpp"
#include "job.hpp"
#include "outcome.hpp"
#include "pages.hpp"

namespace tutti::python::xla {
namespace {

// XLA starts the messages of a ppermute and waits for them within one function. The first wait moves them
// all.
struct Message {
  const Team* team;
  void* data;
  std::size_t bytes;
  int peer;
  int tag;
  bool is_incoming;
};
thread_local std::vector<Message> started_messages;

void start_message(const Team* team, const void* data, int count, Datatype type, int peer, int tag,
                   bool is_incoming) {
  try {
    if (type != Datatype::u8) throw Error(TUTTI_UNSUPPORTED, "this version of jaxlib sends typed messages");
    started_messages.push_back({team, const_cast<void*>(data), checked_count(count), peer, tag, is_incoming});
    prefer_huge_pages(data, checked_count(count));
  } catch (const std::exception&) {
    // XLA gives up the others without a wait.
    started_messages.clear();
    throw;
  }
}

void move_messages() {
  if (started_messages.empty()) return;
  const std::vector<Message> messages = std::exchange(started_messages, {});
  const auto comm = messages.front().team->share();
  Group together;
  for (const auto& [team, data, bytes, peer, tag, is_incoming] : messages)
    check(is_incoming ? tutti_recv(comm->get(), data, bytes, TUTTI_U8, peer, tag, nullptr)
                      : tutti_send(comm->get(), data, bytes, TUTTI_U8, peer, tag));
  together.end();
}

const Team& team_or_world(const Team* team) { return team == nullptr ? world() : *team; }

}  // namespace

// The job starts in tutticcl.jax.initialize, and ends with the process.
TUTTI_XLA_EXPORT int MPIABI_Init_thread(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  *provided = required;
  return kSuccess;
}
TUTTI_XLA_EXPORT int MPIABI_Finalize() { return kSuccess; }
TUTTI_XLA_EXPORT int MPIABI_Comm_free(const Team** /*team*/) { return kSuccess; }

// XLA makes no group on a thread that gets another answer.
TUTTI_XLA_EXPORT int MPIABI_Is_thread_main(int* is_main) {
  *is_main = 1;
  return kSuccess;
}

TUTTI_XLA_EXPORT int MPIABI_Comm_split(const Team* /*world*/, int color, int key, const Team** team) {
  *team = &no_team();
  return outcome_of([&] { *team = &team_of(color, key); });
}

TUTTI_XLA_EXPORT int MPIABI_Comm_rank(const Team* team, int* rank) {
  *rank = team_or_world(team).rank();
  return kSuccess;
}

TUTTI_XLA_EXPORT int MPIABI_Comm_size(const Team* team, int* size) {
  *size = team_or_world(team).size();
  return kSuccess;
}

TUTTI_XLA_EXPORT int MPIABI_Allreduce(const void* in, void* out, int count, Datatype type, Operator op,
                                      const Team* team) {
  return outcome_of([&] { all_reduce(*team_or_world(team).share(), in, out, count, type, op); });
}

TUTTI_XLA_EXPORT int MPIABI_Reduce_scatter(const void* in, void* out, const int* equal_counts, Datatype type,
                                           Operator op, const Team* team) {
  return outcome_of(
      [&] { reduce_scatter(*team_or_world(team).share(), in, out, equal_counts[0], type, op); });
}

TUTTI_XLA_EXPORT int MPIABI_Allgather(const void* in, int count, Datatype type, void* out, int /*same_count*/,
                                      Datatype /*same_type*/, const Team* team) {
  return outcome_of([&] { all_gather(*team_or_world(team).share(), in, out, count, type); });
}

TUTTI_XLA_EXPORT int MPIABI_Isend(const void* in, int count, Datatype type, int peer, int tag,
                                  const Team* team, std::uintptr_t* /*request*/) {
  return outcome_of([&] { start_message(&team_or_world(team), in, count, type, peer, tag, false); });
}

TUTTI_XLA_EXPORT int MPIABI_Irecv(void* out, int count, Datatype type, int peer, int tag, const Team* team,
                                  std::uintptr_t* /*request*/) {
  return outcome_of([&] { start_message(&team_or_world(team), out, count, type, peer, tag, true); });
}

TUTTI_XLA_EXPORT int MPIABI_Wait(std::uintptr_t* /*request*/, void* /*status*/) {
  return outcome_of(move_messages);
}

TUTTI_XLA_EXPORT int MPIABI_Sendrecv(const void* in, int in_count, Datatype in_type, int target, int in_tag,
                                     void* out, int out_count, Datatype out_type, int source, int out_tag,
                                     const Team* team, void* /*status*/) {
  return outcome_of([&] {
    start_message(&team_or_world(team), out, out_count, out_type, source, out_tag, true);
    start_message(&team_or_world(team), in, in_count, in_type, target, in_tag, false);
    move_messages();
  });
}

TUTTI_XLA_EXPORT int MPIABI_Error_string(int /*code*/, char* text, int* length) {
  const std::string_view failure = last_failure();
  *std::ranges::copy(failure, text).out = '\0';
  *length = static_cast<int>(failure.size());
  return kSuccess;
}

}  // namespace tutti::python::xla
