// The work of a stream. One thread at a time advances it: the stream's own, or one that adds a short call or
// waits for one, which saves two switches between threads.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/process.hpp"
#include "base/rate_limiter.hpp"
#include "progress/batch.hpp"
#include "progress/task.hpp"

namespace tutti::core {

enum class Ordering : std::uint8_t { in_order, any_order };

class WorkQueue {
 public:
  explicit WorkQueue(Ordering ordering);
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  ~WorkQueue();

  static void push(const std::shared_ptr<WorkQueue>& queue, const std::shared_ptr<Task>& task);
  // Returns when the task has ended, or at the deadline.
  void await(const Task& task, Clock::time_point deadline, const WorkQueue* dependent);
  // Refuses a callback of this stream, which would wait for itself.
  void require_other_thread() const;
  // Leaves its error to take_error().
  void await_newest();
  Ordering ordering() const { return ordering_; }
  // From now on all work times out as if a thread waited for it.
  void assume_waiter();

  // One who polls will not advance the work, so it `hurries` the stream's thread.
  bool is_idle(bool hurries);
  // The first since the latest take_error().
  std::optional<Error> first_error();
  std::optional<Error> take_error();

  // The life of the stream's own thread, which ends once the queue is closed and empty.
  void serve();
  void close();

 private:
  friend class Task;
  class Driver;
  class Waiter;
  using Lock = std::unique_lock<std::mutex>;

  void finish(Task& task);
  Awaiter awaiter_of(const Task& task);

  // These need the lock.
  bool may_start_at_once() const;
  // Returns whether the task has ended.
  bool start_at_once(Task& task);
  void note_end(Task& task);
  bool has_work() const { return !running_.empty() || !queued_.empty(); }
  bool needs_own_thread() const;
  void wake(bool urgent);
  void interrupt_driver();
  void rest(Lock& lock);
  void wait_for_end(Lock& lock, const Task& task, Clock::time_point deadline, const WorkQueue* dependent);
  // Both return false if they were interrupted.
  bool drive_work(Lock& lock, const Task* goal, Clock::time_point deadline);
  bool wait_for_driver(Lock& lock, Clock::time_point until);

  const Ordering ordering_;
  std::atomic<std::thread::id> own_thread_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<Task>> queued_;
  std::size_t unfinished_ = 0;
  std::weak_ptr<const Task> newest_;
  std::optional<Error> first_error_;
  WaitPolicy policy_ = WaitPolicy::automatic;
  bool closing_ = false;
  std::condition_variable changed_;
  std::atomic<int> idle_waiters_{0};
  std::vector<Waiter*> waiters_;
  std::optional<Stopwatch> assumed_waiter_;
  std::atomic<bool> is_awaited_{false};

  bool driven_ = false;
  // Belongs to the driver, if there is one.
  Batch running_;
  RateLimiter inspections_;
  // With any order, a new call must reach a driver that sleeps on a futex or on sockets.
  std::atomic<bool> has_new_work_{false};
  Futex* driver_futex_ = nullptr;
  bool driver_polls_ = false;
  Descriptor new_work_event_;

  std::condition_variable wakes_;
  Clock::time_point woken_at_;
  bool is_polling_ = false;
  Clock::duration extra_interval_{};
  int prompt_wakes_ = 0;
};

}  // namespace tutti::core
