// The calling thread's part of a call on a CUDA stream. It launches the call's kernel, drives the call for as
// long as that takes no waiting, and leaves the rest to a thread of the library.
//
// The calls of a group are launched together, so that none stands in another's way.
#pragma once

#include <list>

#include "cuda/stream_call.hpp"

namespace tutti::core::cuda {

class Launcher;

// The calls of a group that go on CUDA streams, in their order.
struct GroupState {
  std::list<Launcher*> calls;
  std::optional<Error> failed_launch;
  // Receives from their own rank that have yet to be posted.
  std::atomic<int> unposted_own_receives{0};
};

struct Destination {
  Queue queue;
  // Its thread takes the calls over. It has no order of its own.
  Stream* helper;
  std::shared_ptr<GroupState> group_state;
  // Unless null, it gets the helper's task.
  std::shared_ptr<Task>* task = nullptr;
};

// It needs the GPU's Scope.
std::unique_ptr<Operation> launcher_for(std::unique_ptr<StreamCall> call, Destination destination);

}  // namespace tutti::core::cuda
