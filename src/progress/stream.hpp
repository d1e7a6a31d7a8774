// A queue of work with a thread of its own. It belongs to no communicator.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "progress/work_queue.hpp"

namespace tutti::core {

// The outcome of one piece of a stream's work. It may outlive the stream.
class Completion {
 public:
  Completion(std::shared_ptr<WorkQueue> queue, std::thread::id worker)
      : queue_(std::move(queue)), worker_(worker) {}

  // All throw the work's error once it is done.
  bool test();
  void wait() { wait_until(Clock::time_point::max()); }
  bool wait_for(Seconds longest);
  bool is_done() { return !inherited() && queue_->is_done(outcome_); }
  bool inherited() const { return mark_.inherited(); }

 private:
  friend class Stream;

  bool wait_until(Clock::time_point deadline, const WorkQueue* dependent = nullptr);

  std::shared_ptr<WorkQueue> queue_;
  std::thread::id worker_;
  ProcessMark mark_;
  Outcome outcome_;
};

class Stream {
 public:
  explicit Stream(Ordering ordering);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  std::shared_ptr<Completion> enqueue(std::unique_ptr<Operation> operation, WorkKind kind = WorkKind::call);
  std::shared_ptr<Completion> enqueue(std::function<void()> function, WorkKind kind = WorkKind::callback);

  // Later work waits for `completion`, whose error becomes this stream's.
  void follow(std::shared_ptr<Completion> completion);
  // For a stream whose waiters cannot be seen from here.
  void assume_waiter() { queue_->assume_waiter(); }

  // Completes with the first error since the latest synchronize().
  std::shared_ptr<Completion> mark();
  // Once all work is done, it throws what synchronize() would, and leaves that in place.
  bool test();
  // Throws the first error since the previous call.
  void synchronize();
  // The same, but no interruption ends the wait, and no work may follow.
  void finish();
  // Refuses a callback of this stream, which would wait for itself.
  void require_other_thread() const;
  void require_own_process() const;
  bool inherited() const { return mark_.inherited(); }

 private:
  void join();

  ProcessMark mark_;
  std::shared_ptr<WorkQueue> queue_;
  std::thread worker_;
};

}  // namespace tutti::core
