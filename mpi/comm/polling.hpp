// A rank that waits in any MPI call must advance its other messages, or their peers may never reach the call.
#pragma once

#include <tutti/tutti.h>

#include <utility>

#include "mpi/library/library.hpp"

namespace tutti::mpi {

// While it lives, this thread's waits in Tutti keep MPI busy.
class Polling {
 public:
  // Some libraries make no progress on a communicator of one rank.
  Polling(Handle comm, int rank) : comm_(comm), rank_(rank), outer_(std::exchange(thread_.innermost, this)) {
    if (!std::exchange(thread_.has_hook, true)) [[unlikely]]
      tutti_set_progress_hook(poll, &thread_);
  }
  Polling(const Polling&) = delete;
  Polling& operator=(const Polling&) = delete;
  ~Polling() { thread_.innermost = outer_; }

 private:
  struct Thread {
    Polling* innermost;
    bool has_hook;
  };

  // A probe that finds a message does nothing else, so it asks for an unlikely one, and never twice for the
  // same.
  static void poll(void* thread) {
    constexpr int kHighestPortableTag = 32767;
    Polling* const self = static_cast<Thread*>(thread)->innermost;
    int found = 0;
    if (self != nullptr)
      library->iprobe(self->rank_, kHighestPortableTag - ++self->polls_, self->comm_, &found,
                      library->constants.status_ignore);
  }

  static inline constinit thread_local Thread this_thread_{};

  Thread& thread_ = this_thread_;
  Handle comm_;
  int rank_;
  std::uint8_t polls_ = 0;
  Polling* outer_;
};

}  // namespace tutti::mpi
