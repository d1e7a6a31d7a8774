// A queue of work with a thread of its own. It belongs to no communicator.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "progress/work_queue.hpp"

namespace tutti::core {

class Stream {
 public:
  explicit Stream(Ordering ordering);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // On an idle stream, a short call runs up to its first wait before this returns.
  void enqueue(const std::shared_ptr<Task>& task) {
    require_own_process();
    WorkQueue::push(queue_, task);
  }
  std::shared_ptr<Task> enqueue(std::function<void()> function, WorkKind kind = WorkKind::callback);

  // Later work waits for `task`, whose error becomes this stream's.
  void follow(std::shared_ptr<Task> task);
  // For a stream whose waiters cannot be seen from here.
  void assume_waiter() { queue_->assume_waiter(); }

  // Completes with the first error since the latest synchronize().
  std::shared_ptr<Task> mark();
  // Once all work is done, it throws what synchronize() would, and leaves that in place.
  bool test();
  // Throws the first error since the previous call.
  void synchronize();
  // The same, but no interruption ends the wait, and no work may follow.
  void finish();
  void require_other_thread() const { queue_->require_other_thread(); }
  void require_own_process() const { require_own_stream(mark_); }
  bool inherited() const { return mark_.inherited(); }

 private:
  void join();

  ProcessMark mark_;
  std::shared_ptr<WorkQueue> queue_;
  std::thread worker_;
};

}  // namespace tutti::core
