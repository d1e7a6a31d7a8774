// An in-order queue of work with a thread of its own. It belongs to no communicator.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/wait.hpp"

namespace tutti::core {

// The outcome of one piece of a stream's work.
class Completion {
 public:
  Completion(std::thread::id worker, WaitPolicy policy) : worker_(worker), policy_(policy) {}

  WaitPolicy policy() const { return policy_; }

  void finish(const std::optional<Error>& error);
  // Both throw the work's error once it is done.
  bool test();
  void wait();

 private:
  std::thread::id worker_;
  WaitPolicy policy_;
  ProcessMark mark_;
  std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  std::optional<Error> error_;
};

class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  std::shared_ptr<Completion> enqueue(std::unique_ptr<Operation> operation) {
    return push({std::move(operation), {}, {}});
  }
  std::shared_ptr<Completion> enqueue(std::function<void()> function) {
    return push({nullptr, std::move(function), {}});
  }

  // Completes with the first error since the latest synchronize().
  std::shared_ptr<Completion> mark();
  // Throws the first error since the previous call.
  void synchronize();
  // Refuses a callback of this stream, which would wait for itself.
  void require_other_thread() const;
  bool inherited() const { return mark_.inherited(); }

 private:
  struct Task {
    std::unique_ptr<Operation> operation;
    std::function<void()> function;
    std::shared_ptr<Completion> completion;
  };

  std::shared_ptr<Completion> push(Task task);
  void work();
  static std::optional<Error> run(Task task);

  ProcessMark mark_;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::list<Task> tasks_;
  std::optional<Error> first_error_;
  bool closing_ = false;
  std::thread worker_;
};

}  // namespace tutti::core
