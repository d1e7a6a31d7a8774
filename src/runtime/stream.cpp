#include "runtime/stream.hpp"

#include <pthread.h>

#include <utility>

namespace tutti::core {
namespace {

void require_own_process(const ProcessMark& mark) {
  if (mark.inherited())
    fail(TUTTI_INVALID_ARGUMENT, "the stream belongs to the parent of this forked process; make a new one");
}

void require_other_thread_than(std::thread::id worker) {
  if (worker == std::this_thread::get_id())
    fail(TUTTI_INVALID_ARGUMENT, "a callback cannot wait for its own stream; wait from another thread");
}

// Under the policy that stays awake, a thread goes to sleep only after this long without work.
constexpr Seconds kLongestVigil{1};

template <class Condition>
void await(std::condition_variable& signal, std::unique_lock<std::mutex>& lock, WaitPolicy policy,
           Condition holds) {
  if (policy == WaitPolicy::awake) {
    for (const auto start = Clock::now(); !holds() && Clock::now() - start < kLongestVigil; lock.lock()) {
      lock.unlock();
      std::this_thread::yield();
    }
  }
  signal.wait(lock, holds);
}

}  // namespace

void Completion::finish(const std::optional<Error>& error) {
  {
    const std::lock_guard lock(mutex_);
    done_ = true;
    error_ = error;
  }
  finished_.notify_all();
}

bool Completion::test() {
  require_own_process(mark_);
  const std::lock_guard lock(mutex_);
  if (error_) throw Error(*error_);
  return done_;
}

void Completion::wait() {
  if (test()) return;
  require_other_thread_than(worker_);
  std::unique_lock lock(mutex_);
  await(finished_, lock, policy_, [&] { return done_; });
  if (error_) throw Error(*error_);
}

Stream::Stream() {
  const SignalShield shield;
  worker_ = std::thread([this] { work(); });
  pthread_setname_np(worker_.native_handle(), "tutti-stream");
}

Stream::~Stream() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wakeup_.notify_one();
  worker_.join();
}

std::shared_ptr<Completion> Stream::push(Task task) {
  require_own_process(mark_);
  auto completion = task.completion = std::make_shared<Completion>(
      worker_.get_id(), task.operation ? task.operation->policy() : WaitPolicy::automatic);
  std::list<Task> node;
  node.push_back(std::move(task));
  {
    // Nothing can fail once the operation is enlisted, and the lock makes both orders agree.
    const std::lock_guard lock(mutex_);
    if (node.front().operation) node.front().operation->enlist();
    tasks_.splice(tasks_.end(), node);
  }
  wakeup_.notify_one();
  return completion;
}

void Stream::require_other_thread() const { require_other_thread_than(worker_.get_id()); }

std::shared_ptr<Completion> Stream::mark() {
  return enqueue([this] {
    const std::lock_guard lock(mutex_);
    if (first_error_) throw Error(*first_error_);
  });
}

void Stream::synchronize() {
  enqueue([] {})->wait();
  const std::lock_guard lock(mutex_);
  if (const auto error = std::exchange(first_error_, std::nullopt)) throw Error(*error);
}

// Takes the task by value, so that it has let go of everything before anyone hears that it is done.
std::optional<Error> Stream::run(Task task) {
  try {
    if (task.operation)
      drive(*task.operation);
    else
      task.function();
    return std::nullopt;
  } catch (...) {
    return current_error();
  }
}

void Stream::work() {
  for (WaitPolicy policy = WaitPolicy::automatic;;) {
    std::unique_lock lock(mutex_);
    await(wakeup_, lock, policy, [&] { return closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();

    const auto completion = task.completion;
    if (task.operation) policy = completion->policy();
    const auto error = run(std::move(task));
    if (error) {
      const std::lock_guard relock(mutex_);
      if (!first_error_) first_error_ = error;
    }
    completion->finish(error);
  }
}

}  // namespace tutti::core
