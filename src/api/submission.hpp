// The three ways to issue a call: run it here, add it to this thread's group, or put it on a stream.
#pragma once

#include <memory>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "runtime/batch.hpp"

namespace tutti::api {

struct Group {
  std::unique_ptr<core::Batch> batch = std::make_unique<core::Batch>();
  // For each open level, how many calls were recorded before it.
  std::vector<std::size_t> levels;
};

// Null outside a group.
inline constinit thread_local Group* open_group = nullptr;

// `local` goes to the operation only if it runs on this thread's stack.
template <class Op, class Arguments, class... Local>
void run_or_group(tutti_comm* comm, const Arguments& arguments, Local... local) {
  const std::shared_ptr<core::Communicator>& state = require(comm, "comm").state;
  if (Group* group = open_group) [[unlikely]]
    return group->batch->add(state, state->traced(std::make_unique<Op>(*state, arguments)));
  Op operation(*state, arguments, local...);
  operation.enlist();
  state->run(operation);
}

void enqueue_batch(std::unique_ptr<core::Batch> batch, tutti_stream& stream, tutti_request** request);

template <class Op, class Arguments>
void enqueue(tutti_comm* comm, const Arguments& arguments, tutti_stream* stream, tutti_request** request) {
  if (request != nullptr) *request = nullptr;
  if (open_group != nullptr)
    core::fail(TUTTI_INVALID_ARGUMENT,
               "a group is open; use the blocking form in it, and end it with tutti_group_end_async");
  const std::shared_ptr<core::Communicator>& state = require(comm, "comm").state;
  auto batch = std::make_unique<core::Batch>();
  batch->add(state, state->traced(std::make_unique<Op>(*state, arguments)));
  state->health.check();
  enqueue_batch(std::move(batch), require(stream, "stream"), request);
}

}  // namespace tutti::api
