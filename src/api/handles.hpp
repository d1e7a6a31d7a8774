#pragma once

#include <tutti/tutti.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cuda/queue.hpp"
#include "runtime/communicator.hpp"
#include "runtime/stream.hpp"

// Enqueued calls share the communicator, so destroying the handle need not wait for them.
struct tutti_comm {
  explicit tutti_comm(std::shared_ptr<tutti::core::Communicator> communicator)
      : state(std::move(communicator)) {}

  std::shared_ptr<tutti::core::Communicator> state;
  // It belongs to the table of its world.
  bool is_named = false;
  std::mutex mutex;
  // A null entry reserves the name of a group that is being made.
  std::map<std::string, std::unique_ptr<tutti_comm>, std::less<>> named_groups;
};

namespace tutti::api {
// Ends it and its named groups, and throws a mismatch that this rank has not been told of.
void dispose(std::unique_ptr<tutti_comm> comm);
}  // namespace tutti::api

struct tutti_stream {
  tutti::core::Stream queue;
  // If it stands for a CUDA stream, `queue` only does the host's part of its calls.
  std::optional<tutti::core::cuda::Queue> device{};
};

struct tutti_request {
  std::shared_ptr<tutti::core::Completion> completion;
};

struct tutti_event {
  std::mutex mutex;
  std::shared_ptr<tutti::core::Completion> latest_record;
};
