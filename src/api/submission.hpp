// The three ways to issue a call: run it here, add it to this thread's group, or put it on a stream.
#pragma once

#include <memory>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "base/recycling_allocator.hpp"
#include "cuda/calls.hpp"
#include "progress/batch.hpp"

namespace tutti::api {

struct Group {
  std::unique_ptr<core::Batch> batch = std::make_unique<core::Batch>();
  struct Level {
    std::size_t earlier_calls;
    // Null for host memory.
    tutti_stream* stream;
  };

  std::vector<Level> levels;
  // Null until it has used a CUDA stream.
  std::shared_ptr<core::cuda::GroupState> group_state;
};

// Null outside a group.
inline constinit thread_local Group* open_group = nullptr;
// A shared library reads a thread's variable through a function, which most programs can be spared.
inline constinit std::atomic<bool> has_ever_grouped = false;

inline Group* find_open_group() {
  return has_ever_grouped.load(std::memory_order_relaxed) ? open_group : nullptr;
}

// Where the calls on a CUDA stream go. Refuses any other stream.
core::cuda::Destination destination_of(tutti_stream& stream,
                                       std::shared_ptr<core::cuda::GroupState> group_state);

template <class Arguments>
std::unique_ptr<core::Operation> device_call(const std::shared_ptr<core::Communicator>& comm,
                                             const Arguments& arguments,
                                             core::cuda::Destination&& destination) {
  if constexpr (requires { core::cuda::make_call(comm, arguments, destination); })
    return core::cuda::make_call(comm, arguments, std::move(destination));
  else
    core::fail(TUTTI_UNSUPPORTED,
               "only collectives and messages go on a CUDA stream; make this call on host memory");
}

// It takes a copy, so that the caller may keep its arguments in registers.
template <class Op, class Arguments>
[[gnu::noinline]] void record(Group& group, const std::shared_ptr<core::Communicator>& comm,
                              Arguments arguments) {  // NOLINT(performance-unnecessary-value-param)
  tutti_stream* const stream = group.levels.back().stream;
  group.batch->add(
      comm, comm->traced(stream == nullptr
                             ? std::make_unique<Op>(comm->engine_for<Op>(), arguments)
                             : device_call(comm, arguments, destination_of(*stream, group.group_state))));
}

void run_or_group(const std::shared_ptr<core::Communicator>& comm, std::unique_ptr<core::Operation> call);

// `local` goes to the operation only if it runs on this thread's stack.
template <class Op, class Arguments, class... Local>
[[gnu::always_inline]] inline void run_or_group(tutti_comm* comm, const Arguments& arguments,
                                                Local... local) {
  const std::shared_ptr<core::Communicator>& state = require_own(comm).state;
  if (Group* group = find_open_group()) [[unlikely]]
    return record<Op>(*group, state, arguments);
  Op operation(state->engine_for<Op>(), arguments, local...);
  operation.enlist();
  state->run(operation);
}

inline void enqueue_task(std::shared_ptr<core::Task> task, tutti_stream& stream, tutti_request** request) {
  stream.queue.enqueue(task);
  if (request != nullptr) *request = request_for(std::move(task));
}

// For a CUDA stream or a trace. It takes a copy, like `record`.
template <class Op, class Arguments>
[[gnu::noinline]] void enqueue_wrapped(const std::shared_ptr<core::Communicator>& comm,
                                       Arguments arguments,  // NOLINT(performance-unnecessary-value-param)
                                       tutti_stream& stream, tutti_request** request) {
  if (!stream.device) {
    auto task = core::task_for(comm->traced(std::make_unique<Op>(comm->engine_for<Op>(), arguments)), comm);
    comm->watchdog.check();
    return enqueue_task(std::move(task), stream, request);
  }
  std::shared_ptr<core::Task> task;
  core::cuda::Destination destination = destination_of(stream, nullptr);
  destination.task = &task;
  run_or_group(comm, device_call(comm, arguments, std::move(destination)));
  if (request != nullptr) *request = request_for(std::move(task));
}

template <class Op, class Arguments>
void enqueue(tutti_comm* comm, const Arguments& arguments, tutti_stream* stream, tutti_request** request) {
  if (request != nullptr) *request = nullptr;
  if (find_open_group() != nullptr)
    core::fail(TUTTI_INVALID_ARGUMENT,
               "a group is open; use the blocking form in it, and end it with tutti_group_end_async");
  const std::shared_ptr<core::Communicator>& state = require_own(comm).state;
  tutti_stream& target = require(stream, "stream");
  if (target.device || state->trace) [[unlikely]]
    return enqueue_wrapped<Op>(state, arguments, target, request);
  std::shared_ptr<core::Task> task = std::allocate_shared<core::TaskWith<Op>>(
      core::RecyclingAllocator<Op>(stream), core::WorkKind::call, state, state->engine_for<Op>(), arguments);
  if (!state->watchdog.is_sound()) state->watchdog.check();
  enqueue_task(std::move(task), target, request);
}

}  // namespace tutti::api
