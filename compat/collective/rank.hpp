// One rank of a communicator, as NCCL and HCCL programs hold it: on a device, and perhaps still joining.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <tutti/tutti.hpp>

#include "host/devices.hpp"
#include "host/outcome.hpp"
#include "host/registry.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

class Rank : public std::enable_shared_from_this<Rank> {
 public:
  using Task = std::function<void()>;
  using Make = std::function<tutti_status(tutti_comm** made)>;

  explicit Rank(Device device) : device_(device) {}

  // All ranks of one communicator. Only real devices may be listed twice. Without ordinals, rank i is on
  // device i.
  static std::vector<std::shared_ptr<Rank>> create_all(Vendor vendor, int ranks, const int* ordinals,
                                                       const tutti_options* options);

  Device device() const { return device_; }

  // Tasks wait for peers, which this thread may be about to serve. So they run on another, in order.
  std::shared_future<void> start(Task task);
  // Nobody waits for this one, so check_health() gives its failure.
  void start_in_background(Task task);
  // `make` runs as a task of `through`: this rank, or the parent whose collective it is. comm() tells
  // whether it has succeeded.
  void join(Rank& through, Make make);
  bool has_tasks() const;

  // Waits until it has joined, and throws if it could not.
  std::shared_ptr<const Communicator> comm();
  // Whether the joining has ended, well or badly.
  bool has_joined_within(std::chrono::milliseconds longest);
  // Throws what the communicator has failed with. It does not wait.
  void check_health();

  std::shared_ptr<const Outcome> note_work(const tutti::Stream& queue,
                                           std::shared_ptr<const Request> request);
  // What stands for a stream of a real GPU in this rank's calls. All work on it counts as noted.
  std::shared_ptr<const tutti::Stream> cuda_stream(void* handle);
  // Its failures are left to the streams and to close().
  void await_work();
  // Waits for its tasks too.
  void flush();
  // Unlike abort(), it lets the rank go on to make other communicators from this one.
  void cancel_work();
  void abort();
  // After flush() or abort(). Throws a failure that nobody has been told of.
  void close();

 private:
  enum class State : std::uint8_t { joining, ready, failed, closed };
  struct Job {
    Task task;
    std::promise<void> done;
  };

  void adopt(tutti_comm* comm);
  void run_tasks();
  // Both need the lock.
  [[noreturn]] void throw_failure();
  void note_end_of_work(tutti_status status);

  const Device device_;
  std::atomic<bool> aborted_{false};
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::joining;
  std::shared_ptr<Communicator> comm_;
  std::optional<Failure> failure_;
  // The program may never ask a stream, and those of a real GPU report nothing.
  std::optional<Failure> failure_of_calls_;
  const std::shared_ptr<std::atomic<bool>> is_acknowledged_ = std::make_shared<std::atomic<bool>>(false);
  std::deque<Job> tasks_;
  bool working_ = false;
  std::map<tutti_stream*, std::shared_ptr<const CallOutcome>> latest_work_;
  std::map<void*, std::shared_ptr<const tutti::Stream>> cuda_streams_;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
