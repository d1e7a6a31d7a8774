#include <atomic>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "transport/launcher.hpp"
#include "transport/rendezvous.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

// Reads the settings before any peer is involved, so that a bad one is refused without a trace.
class Factory {
 public:
  explicit Factory(const tutti_options* options)
      : settings_(load_settings(options)), preferences_(parse_preferences(settings_.algorithm)) {}

  const Settings& settings() const { return settings_; }

  std::unique_ptr<tutti_comm> make(std::unique_ptr<Membership> seat) const {
    return std::make_unique<tutti_comm>(
        tutti_comm{std::make_shared<Communicator>(std::move(seat), settings_, preferences_)});
  }

 private:
  Settings settings_;
  Preferences preferences_;
};

// Tells apart the communicators of one job. A failed attempt does not count, so that it can be repeated.
std::atomic<std::uint64_t> made_from_environment{0};

Secret secret_of_next_communicator(const Placement& placement, const Settings& settings) {
  if (placement.ranks == 1) return Secret::random();
  return Secret::from_text(settings.token).derive(placement.job, made_from_environment);
}

}  // namespace

tutti_status tutti_id_create(tutti_id* id) {
  return guard([&] { require(id, "id") = Secret::random().to_id(); });
}

tutti_status tutti_comm_create(tutti_comm** comm, const tutti_id* id, int rank, int size,
                               const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    const Factory factory(options);
    handle = factory.make(join(Secret::from_id(require(id, "id")), rank, size, factory.settings())).release();
  });
}

tutti_status tutti_comm_from_env(tutti_comm** comm, const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    const Factory factory(options);
    const Placement placement = placement_from_environment(factory.settings());
    const Secret secret = secret_of_next_communicator(placement, factory.settings());
    handle = factory.make(join(secret, placement.rank, placement.ranks, factory.settings())).release();
    ++made_from_environment;
  });
}

tutti_status tutti_comm_create_all(tutti_comm** comms, int size, const tutti_options* options) {
  return guard([&] {
    require(comms, "comms");
    const Factory factory(options);
    std::vector<std::unique_ptr<tutti_comm>> made;
    for (auto& seat : join_all(size, factory.settings())) made.push_back(factory.make(std::move(seat)));
    for (int rank = 0; rank < size; ++rank) comms[rank] = made[rank].release();
  });
}

tutti_status tutti_comm_destroy(tutti_comm* comm) {
  return guard([&] {
    const std::unique_ptr<tutti_comm> owner(comm);
    if (owner) owner->state->health.audit_last_calls();
  });
}

tutti_status tutti_comm_abort(tutti_comm* comm) {
  return guard([&] {
    // The call that this interrupts may return, and its thread destroy the handle, before this ends.
    const std::shared_ptr<Communicator> state = require(comm, "comm").state;
    state->health.abort();
    state->turns.bell().ring();
  });
}

tutti_status tutti_comm_status(tutti_comm* comm) {
  return guard([&] { require(comm, "comm").state->health.examine(); });
}

int tutti_comm_rank(tutti_comm* comm) { return comm == nullptr ? -1 : comm->state->rank; }
int tutti_comm_size(tutti_comm* comm) { return comm == nullptr ? -1 : comm->state->topology.ranks; }

tutti_status tutti_op_create_premul_sum(tutti_comm* comm, tutti_op* op, const void* scalar, tutti_type type) {
  return guard([&] {
    tutti_op& handle = require(op, "op");
    handle = require(comm, "comm")
                 .state->operators.create(&require(static_cast<const char*>(scalar), "scalar"), type);
  });
}

tutti_status tutti_op_destroy(tutti_comm* comm, tutti_op op) {
  return guard([&] { require(comm, "comm").state->operators.destroy(op); });
}
