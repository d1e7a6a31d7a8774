#pragma once

#include <tutti/tutti.h>

#include <memory>
#include <mutex>

#include "runtime/communicator.hpp"
#include "runtime/stream.hpp"

// Enqueued calls share the communicator, so destroying the handle need not wait for them.
struct tutti_comm {
  std::shared_ptr<tutti::core::Communicator> state;
};

struct tutti_stream {
  tutti::core::Stream queue;
};

struct tutti_request {
  std::shared_ptr<tutti::core::Completion> completion;
};

struct tutti_event {
  std::mutex mutex;
  std::shared_ptr<tutti::core::Completion> latest_record;
};
