// One piece of a stream's work. The operation, its deadline and its outcome lie in one object, which the
// queue shares with those who wait for it. It may outlive the stream.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/wait.hpp"

namespace tutti::core {

class WorkQueue;

// All but calls start once earlier work is done. Only the stream's own thread runs a callback.
enum class WorkKind : std::uint8_t { call, mark, callback };

// Refuses a forked child.
void require_own_stream(const ProcessMark& mark);

class Task : public Operation {
 public:
  // All throw the work's error once it is done.
  bool test();
  void wait() { is_done() ? result() : wait_until(Clock::time_point::max()); }
  bool wait_for(Seconds longest);
  // A wait by the thread of a `dependent` queue counts towards timeouts only while someone waits for that
  // one.
  bool wait_until(Clock::time_point deadline, const WorkQueue* dependent = nullptr);

  bool is_done() const { return !inherited() && has_ended(); }
  bool inherited() const { return mark_.inherited(); }
  const ProcessMark& mark() const { return mark_; }

  // For its queue's driver. They throw none of the operation's errors.
  Progress progress() final;
  Futex* futex() final { return operation_->futex(); }
  void watch(std::vector<pollfd>& watched) final { operation_->watch(watched); }
  WaitPolicy policy() const final { return operation_->policy(); }
  bool crowded() const final { return operation_->crowded(); }
  bool holds_up_others() final { return operation_->holds_up_others(); }
  void inspect(Seconds stalled) final;

  // A handle of the C interface is a pointer to the task, which then holds itself.
  std::shared_ptr<Task> held_by_handle;

 protected:
  explicit Task(WorkKind kind) : kind_(kind) {}
  // Ends the operation's life.
  virtual void let_go() noexcept = 0;

  Operation* operation_ = nullptr;

 private:
  friend class WorkQueue;

  bool has_ended() const { return has_ended_.load(std::memory_order_acquire); }
  // Keeps the operation's error.
  Progress advance() noexcept;
  bool result() const {
    if (!has_ended()) return false;
    if (error_) [[unlikely]]
      raise(*error_);
    return true;
  }
  [[noreturn, gnu::noinline]] static void raise(const Error& error) { throw Error(error); }

  std::shared_ptr<WorkQueue> queue_;
  ProcessMark mark_;
  WorkKind kind_;
  // Guarded by the queue.
  bool has_started_ = false;
  std::atomic<bool> has_ended_{false};
  // The rest belongs to the driver, until it has ended.
  bool has_moved_ = true;
  std::optional<Error> error_;
  std::optional<Stopwatch> stall_;
  Seconds stalled_before_{};
};

// `Held` is an operation, or a pointer that owns one.
template <class Held>
class TaskWith final : public Task {
 public:
  // `owner` keeps alive what the operation refers to.
  template <class... Arguments>
  TaskWith(WorkKind kind, std::shared_ptr<void> owner, Arguments&&... arguments)
      : Task(kind), owner_(std::move(owner)), held_(std::in_place, std::forward<Arguments>(arguments)...) {
    if constexpr (std::is_base_of_v<Operation, Held>)
      operation_ = &*held_;
    else
      operation_ = held_->get();
  }

 private:
  void let_go() noexcept override {
    held_.reset();
    owner_.reset();
  }

  std::shared_ptr<void> owner_;
  std::optional<Held> held_;
};

inline std::shared_ptr<Task> task_for(std::unique_ptr<Operation> call,
                                      std::shared_ptr<void> owner = nullptr) {
  return std::make_shared<TaskWith<std::unique_ptr<Operation>>>(WorkKind::call, std::move(owner),
                                                                std::move(call));
}

}  // namespace tutti::core
