#include <algorithm>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "base/text.hpp"
#include "cuda/sweeper.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

// The communicator, its named groups, and theirs.
void collect(tutti_comm& comm, std::vector<std::shared_ptr<Communicator>>& states) {
  states.push_back(comm.state);
  if (comm.state->membership.inherited()) return;
  const std::lock_guard lock(comm.named.mutex);
  for (const auto& [name, group] : comm.named.groups)
    if (group.attachment) collect(*group.attachment, states);
}

// An interrupted call may return, and its thread destroy the handles, before this ends.
template <class Visit>
void for_each_kept(tutti_comm& comm, Visit visit) {
  std::vector<std::shared_ptr<Communicator>> states;
  collect(comm, states);
  for (const auto& state : states) visit(*state);
}

}  // namespace

void tutti::api::dispose(std::unique_ptr<tutti_comm> comm) {
  // A forked child frees nothing that its parent's threads may have been changing.
  if (comm->state->membership.inherited()) {
    [[maybe_unused]] const tutti_comm* const abandoned = comm.release();
    return;
  }
  std::vector<std::shared_ptr<Communicator>> states;
  collect(*comm, states);
  const cuda::Sweeper sweeper(
      std::ranges::any_of(states, [](const auto& state) { return state->device_state != nullptr; }));
  comm.reset();
  std::optional<Error> first;
  for (auto& state : states)
    if (auto error = Departure::release(std::move(state)); !first) first = std::move(error);
  if (first) throw Error(*first);
}

tutti_status tutti_comm_destroy(tutti_comm* comm) {
  return guard([&] {
    if (comm != nullptr && comm->is_named)
      fail(TUTTI_INVALID_ARGUMENT,
           "the communicator is a named group; destroy it with tutti_named_group_destroy");
    if (comm != nullptr) dispose(std::unique_ptr<tutti_comm>(comm));
  });
}

tutti_status tutti_comm_abort(tutti_comm* comm) {
  return guard([&] { for_each_kept(require(comm, "comm"), [](Communicator& state) { state.abort(); }); });
}

tutti_status tutti_comm_status(tutti_comm* comm) {
  return guard([&] { require(comm, "comm").state->watchdog.examine(); });
}

tutti_status tutti_comm_blame(tutti_comm* comm, char* text, size_t capacity) {
  return guard([&] {
    Communicator& state = *require(comm, "comm").state;
    if (capacity == 0)
      fail(TUTTI_INVALID_ARGUMENT, "the capacity is 0; the text needs at least its final zero");
    require(text, "text") = '\0';
    state.watchdog.check();
    if (!state.sequencer.is_busy() || state.topology.ranks() == 1) return;
    text[whole_characters(state.watchdog.blame(), capacity - 1).copy(text, capacity - 1)] = '\0';
  });
}

tutti_status tutti_comm_set_timeout(tutti_comm* comm, double seconds) {
  return guard([&] { require(comm, "comm").state->watchdog.set_timeout(Seconds(seconds)); });
}

tutti_status tutti_comm_set_name(tutti_comm* comm, const char* name, const char* description) {
  return guard([&] {
    Header& header = require_own(comm).state->membership.segment().header();
    header.name.write(name == nullptr ? "" : name);
    header.description.write(description == nullptr ? "" : description);
  });
}

tutti_status tutti_comm_set_words(tutti_comm* comm, tutti_words words) {
  return guard([&] {
    Header& header = require_own(comm).state->membership.segment().header();
    if (words != TUTTI_WORDS_OWN && words != TUTTI_WORDS_TORCH)
      fail(TUTTI_INVALID_ARGUMENT, "words {} are unknown; use a tutti_words constant",
           static_cast<int>(words));
    header.words.store(words, std::memory_order_release);
  });
}

tutti_status tutti_comm_hosts(tutti_comm* comm, int* hosts) {
  return guard([&] {
    require(hosts, "hosts");
    const Cluster& cluster = require(comm, "comm").state->topology.cluster;
    for (int rank = 0; rank < cluster.ranks(); ++rank) hosts[rank] = cluster.host_mates(rank).front();
  });
}

tutti_status tutti_comm_shares_memory(tutti_comm* comm, int* shares) {
  return guard(
      [&] { require(shares, "shares") = require(comm, "comm").state->topology.shares_memory ? 1 : 0; });
}

int tutti_comm_rank(tutti_comm* comm) { return comm == nullptr ? -1 : comm->state->rank; }
int tutti_comm_size(tutti_comm* comm) { return comm == nullptr ? -1 : comm->state->topology.ranks(); }

int tutti_comm_local_rank(tutti_comm* comm) {
  return comm == nullptr ? -1 : comm->state->topology.cluster.local_rank(comm->state->rank);
}

int tutti_comm_local_size(tutti_comm* comm) {
  return comm == nullptr
             ? -1
             : static_cast<int>(comm->state->topology.cluster.host_mates(comm->state->rank).size());
}
