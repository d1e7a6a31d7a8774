// Looks after the CUDA streams of one communicator that hold on failure. A framework has queued work behind
// their calls, and an abort would let that work run on wrong results.
#pragma once

#include <nanobind/nanobind.h>
#include <sys/types.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <tutti/tutti.hpp>
#include <vector>

namespace tutti::python {

// Its members need the GIL. Its thread takes neither that nor a lock of CUDA's, since the program may hold
// both while it waits for a stream that is held.
class Watchdog {
 public:
  // Messages name this rank as `rank`, and put `note` behind the failure.
  Watchdog(bool ends_process, std::string rank, std::string note);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // A forked child must neither use nor free its parent's.
  bool is_inherited() const { return process_ != getpid(); }
  void watch(const Stream& stream, nanobind::object owner);
  void forget(const Stream& stream, nanobind::handle owner);

  // For an abort that the program has not asked for. It is needless after a failure, and harmless once the
  // calls have ended. If they do not end soon, the process does.
  bool allows_abort();
  // The library is about to abort the communicator of an interrupted call, which may be any.
  static void prepare_all_for_abort();
  // For the program's own abort or destroy, and for its exit.
  void prepare_for_release(const Communicator& comm, bool is_exiting);

 private:
  struct State {
    bool has_calls = false;
    std::optional<std::string> failure;
  };

  State state();
  State state_after_grace();
  void run();
  [[noreturn]] void end_for_failure(const std::string& failure) const;
  [[noreturn]] void end_process(const std::string& reason) const;

  const pid_t process_ = getpid();
  const bool ends_process_;
  const std::string rank_;
  const std::string note_;
  std::vector<nanobind::object> owners_;

  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopped_ = false;
  std::vector<const Stream*> streams_;
  std::thread thread_;
};

}  // namespace tutti::python
