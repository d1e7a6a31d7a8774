#pragma once

#include <tutti/tutti.h>

#include <memory>

#include "api/boundary.hpp"
#include "api/group_table.hpp"
#include "comm/communicator.hpp"
#include "cuda/queue.hpp"
#include "progress/stream.hpp"

// Enqueued calls share the communicator, so destroying the handle need not wait for them.
struct tutti_comm {
  explicit tutti_comm(std::shared_ptr<tutti::core::Communicator> communicator)
      : state(std::move(communicator)) {}

  std::shared_ptr<tutti::core::Communicator> state;
  // It belongs to the table of its world.
  bool is_named = false;
  // A group without an attachment is being made.
  tutti::api::GroupTable<std::unique_ptr<tutti_comm>> named;
};

namespace tutti::api {

// Refuses a forked child before it takes a lock that one of its parent's threads may have held.
[[gnu::always_inline]] inline tutti_comm& require_own(tutti_comm* comm, const char* name = "comm") {
  require(comm, name).state->watchdog.refuse_if_inherited();
  return *comm;
}

inline tutti_request* request_for(std::shared_ptr<core::Task> task) {
  core::Task& held = *task;
  held.held_by_handle = std::move(task);
  return reinterpret_cast<tutti_request*>(&held);
}

inline core::Task& task_of(tutti_request* request) {
  return require(reinterpret_cast<core::Task*>(request), "request");
}

// Ends it and its named groups, and throws an error of theirs that has not reached the program.
void dispose(std::unique_ptr<tutti_comm> comm);

}  // namespace tutti::api

struct tutti_stream {
  tutti::core::Stream queue;
  // If it stands for a CUDA stream, `queue` only does the host's part of its calls.
  std::optional<tutti::core::cuda::Queue> device{};
};

struct tutti_event {
  // Guarded by process_mutex().
  std::shared_ptr<tutti::core::Task> latest_record;
};
