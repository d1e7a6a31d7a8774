#include "progress/work_queue.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/interruption.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

// Waking a thread costs more than a short call, and is wasted if the caller waits at once. So for this long
// after a call the stream's thread is not woken, but comes to look by itself.
constexpr Clock::duration kPollInterval = 500us;
// Each look takes a core from a rank for about this long, and so holds up all ranks. So each call that is
// awaited at once lengthens the interval by as much.
constexpr auto kCostOfALook = 20us;
constexpr Clock::duration kLongestPollInterval = 4ms;
// If it then finds work that has lain this long, the next calls do wake it: enough of them that the delay,
// spread over all, is no more than a waking.
constexpr auto kLateStart = 50us;
constexpr int kPromptWakes = 64;
// A wait that gives up sooner only looks whether the work is done, as a test does.
constexpr auto kLongestLook = 1ms;
// Under the policy that stays awake, a thread goes to sleep only after this long without work.
constexpr auto kLongestSpin = 1s;

void yield_unlocked(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  std::this_thread::yield();
  lock.lock();
}

}  // namespace

// A thread that waits for a task. It begins and ends with the lock held.
class WorkQueue::Waiter {
 public:
  Waiter(WorkQueue& queue, const Task& goal, const WorkQueue* dependent, Clock::time_point start,
         Clock::time_point deadline)
      : queue_(queue),
        goal_(goal),
        dependent_(dependent),
        stopwatch_(start),
        is_a_look_(deadline - start < kLongestLook) {
    queue_.waiters_.push_back(this);
    queue_.is_awaited_.store(true, std::memory_order_relaxed);
  }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() {
    std::erase(queue_.waiters_, this);
    queue_.is_awaited_.store(!queue_.waiters_.empty() || queue_.assumed_waiter_, std::memory_order_relaxed);
  }

  // Empty unless the running work holds it up.
  std::optional<Seconds> time_behind(const Task& running, bool holds_up_queue) {
    if (is_a_look_) return std::nullopt;
    if (dependent_ != nullptr && !dependent_->is_awaited_.load(std::memory_order_relaxed)) {
      stopwatch_ = Stopwatch();
      return std::nullopt;
    }
    if (&goal_ != &running && (goal_.has_started_ || !holds_up_queue)) return std::nullopt;
    return stopwatch_.elapsed();
  }

 private:
  WorkQueue& queue_;
  const Task& goal_;
  const WorkQueue* dependent_;
  Stopwatch stopwatch_;
  bool is_a_look_;
};

// One thread's turn at the work. Without a goal it is the stream's own thread.
class WorkQueue::Driver final : public Operation {
 public:
  Driver(WorkQueue& queue, const Task* goal, Clock::time_point deadline)
      : queue_(queue), running_(queue.running_), goal_(goal), deadline_(deadline) {}

  bool interrupted() const { return interrupted_; }

  Progress progress() override {
    if (running_.empty() || queue_.has_new_work_.load(std::memory_order_relaxed)) admit();
    if (running_.empty() || interrupted_) return Progress::done;
    const Progress progress = running_.progress();
    // Work that is stuck must keep its deadline, also beside busy work and if no driver lasts until a nap.
    if (progress != Progress::done && queue_.inspections_.is_due()) running_.inspect({});
    if (goal_ != nullptr && (goal_->has_ended() || is_late())) return Progress::done;
    return progress == Progress::done ? Progress::advanced : progress;
  }

  Futex* futex() override {
    Futex* const common = running_.futex();
    const std::lock_guard lock(queue_.mutex_);
    return queue_.driver_futex_ = common;
  }

  void watch(std::vector<pollfd>& watched) override {
    running_.watch(watched);
    if (!queue_.new_work_event_) return;
    watched.push_back({queue_.new_work_event_.get(), POLLIN, 0});
    const std::lock_guard lock(queue_.mutex_);
    eventfd_t events = 0;
    eventfd_read(queue_.new_work_event_.get(), &events);
    queue_.driver_polls_ = true;
    if (queue_.has_new_work_.load(std::memory_order_relaxed)) queue_.interrupt_driver();
  }

  // While nobody waits for the work, the program is probably computing and needs the core.
  WaitPolicy policy() const override {
    return is_in_background() && running_.policy() == WaitPolicy::automatic ? WaitPolicy::sleepy
                                                                            : running_.policy();
  }
  bool crowded() const override { return running_.crowded(); }
  bool holds_up_others() override { return goal_ == nullptr || running_.holds_up_others(); }
  Seconds longest_nap() const override {
    return std::clamp<Seconds>(deadline_ - Clock::now(), {}, kLongestNap);
  }
  void inspect(Seconds stalled) override { running_.inspect(stalled); }
  void abandon() override { interrupted_ = true; }

 private:
  bool is_in_background() const {
    return goal_ == nullptr && queue_.idle_waiters_.load(std::memory_order_relaxed) == 0;
  }
  bool is_late() const { return deadline_ != Clock::time_point::max() && Clock::now() >= deadline_; }

  void admit() {
    const std::lock_guard lock(queue_.mutex_);
    queue_.has_new_work_.store(false, std::memory_order_relaxed);
    for (auto& queued = queue_.queued_; !queued.empty();) {
      const WorkKind kind = queued.front()->kind_;
      const bool runs_alone = queue_.ordering_ == Ordering::in_order || kind != WorkKind::call;
      if ((runs_alone && !running_.empty()) || (kind == WorkKind::callback && goal_ != nullptr)) return;
      running_.make_room();
      queued.front()->has_started_ = true;
      running_.add(nullptr, std::move(queued.front()));
      queued.pop_front();
      if (runs_alone) return;
    }
  }

  WorkQueue& queue_;
  Batch& running_;
  const Task* goal_;
  Clock::time_point deadline_;
  bool interrupted_ = false;
};

WorkQueue::WorkQueue(Ordering ordering) : ordering_(ordering) {
  if (ordering == Ordering::any_order)
    new_work_event_ =
        Descriptor::open("create an event", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
}

WorkQueue::~WorkQueue() = default;

bool WorkQueue::may_start_at_once() const {
  return !driven_ && queued_.empty() && (ordering_ == Ordering::any_order || running_.empty());
}

bool WorkQueue::start_at_once(Task& task) {
  task.has_started_ = true;
  Progress progress = Progress::advanced;
  while (progress == Progress::advanced) progress = task.advance();
  if (progress == Progress::blocked) return false;
  task.let_go();
  note_end(task);
  return true;
}

void WorkQueue::push(const std::shared_ptr<WorkQueue>& queue, const std::shared_ptr<Task>& task) {
  WorkQueue& self = *queue;
  Operation& operation = *task->operation_;
  // Nothing can fail once the operation is enlisted, and the lock makes both orders agree.
  const std::lock_guard lock(self.mutex_);
  const bool starts = self.may_start_at_once() && operation.is_short();
  const bool is_callback = task->kind_ == WorkKind::callback;
  const bool must_wake = !self.driven_ && (!self.has_work() || is_callback);
  starts ? self.running_.make_room() : self.queued_.push_back(task);
  operation.enlist();
  if (starts && self.start_at_once(*task)) return;

  task->queue_ = queue;
  if (starts) self.running_.add(nullptr, task);
  ++self.unfinished_;
  self.newest_ = task;
  if (task->kind_ == WorkKind::call) self.policy_ = operation.policy();
  if (must_wake) self.wake(is_callback);
  if (starts || self.ordering_ == Ordering::in_order) return;
  self.has_new_work_.store(true, std::memory_order_relaxed);
  self.interrupt_driver();
}

inline void WorkQueue::note_end(Task& task) {
  if (task.error_ && !first_error_) [[unlikely]]
    first_error_ = task.error_;
  task.has_ended_.store(true, std::memory_order_release);
}

void WorkQueue::finish(Task& task) {
  Lock lock(mutex_);
  driver_futex_ = nullptr;
  lock.unlock();
  // It has let go of everything before anyone hears that it is done.
  task.let_go();
  lock.lock();
  --unfinished_;
  note_end(task);
  lock.unlock();
  changed_.notify_all();
}

void WorkQueue::require_other_thread() const {
  if (own_thread_.load(std::memory_order_relaxed) == std::this_thread::get_id())
    fail(TUTTI_INVALID_ARGUMENT, "a callback cannot wait for its own stream; wait from another thread");
}

bool WorkQueue::needs_own_thread() const {
  return running_.empty() && !queued_.empty() && queued_.front()->kind_ == WorkKind::callback;
}

Awaiter WorkQueue::awaiter_of(const Task& task) {
  const std::lock_guard lock(mutex_);
  const bool is_in_order = ordering_ == Ordering::in_order;
  const bool holds_up_queue = is_in_order || (!queued_.empty() && queued_.front()->kind_ != WorkKind::call);
  std::optional<Seconds> longest;
  if (assumed_waiter_) longest = assumed_waiter_->elapsed();
  for (Waiter* waiter : waiters_) longest = std::max(longest, waiter->time_behind(task, holds_up_queue));
  if (longest) return {Awaiter::Kind::a_thread, *longest};
  return {is_in_order ? Awaiter::Kind::later_work : Awaiter::Kind::nothing, {}};
}

void WorkQueue::assume_waiter() {
  const std::lock_guard lock(mutex_);
  if (!assumed_waiter_) assumed_waiter_.emplace();
  is_awaited_.store(true, std::memory_order_relaxed);
}

void WorkQueue::wake(bool urgent) {
  woken_at_ = Clock::now();
  if (urgent || !is_polling_ || prompt_wakes_ > 0) wakes_.notify_one();
  if (prompt_wakes_ > 0) --prompt_wakes_;
}

void WorkQueue::interrupt_driver() {
  if (driver_futex_ != nullptr) driver_futex_->notify();
  if (std::exchange(driver_polls_, false)) eventfd_write(new_work_event_.get(), 1);
}

bool WorkQueue::drive_work(Lock& lock, const Task* goal, Clock::time_point deadline) {
  Driver driver(*this, goal, deadline);
  driven_ = true;
  lock.unlock();
  try {
    drive(driver);
  } catch (const std::bad_alloc&) {
    // Tasks keep their own errors, so all work is intact for the next driver.
    std::this_thread::sleep_for(kLongestNap);
  }
  lock.lock();
  driven_ = driver_polls_ = false;
  driver_futex_ = nullptr;
  if (has_work() || closing_) {
    wake(needs_own_thread() || closing_);
    changed_.notify_all();
  }
  return !driver.interrupted();
}

bool WorkQueue::wait_for_driver(Lock& lock, Clock::time_point until) {
  idle_waiters_.fetch_add(1, std::memory_order_relaxed);
  if (policy_ == WaitPolicy::awake)
    yield_unlocked(lock);
  else
    changed_.wait_until(lock, until);
  idle_waiters_.fetch_sub(1, std::memory_order_relaxed);
  if (Clock::now() < until) return true;
  lock.unlock();
  const bool interrupted = interrupt_check.asks_to_stop();
  lock.lock();
  return !interrupted;
}

void WorkQueue::wait_for_end(Lock& lock, const Task& task, Clock::time_point deadline,
                             const WorkQueue* dependent) {
  if (task.has_ended()) return;
  auto now = Clock::now();
  const Waiter waiter(*this, task, dependent, now, deadline);
  for (Clock::time_point next_check;; now = Clock::now()) {
    if (now >= deadline) break;
    if (next_check == Clock::time_point() && now - woken_at_ < kLateStart)
      extra_interval_ = std::min(extra_interval_ + kCostOfALook, kLongestPollInterval - kPollInterval);
    if (now >= next_check) next_check = now + std::chrono::ceil<Clock::duration>(kLongestNap);
    const bool goes_on = driven_ || needs_own_thread() ? wait_for_driver(lock, std::min(next_check, deadline))
                                                       : drive_work(lock, &task, deadline);
    if (!goes_on) fail(TUTTI_INTERRUPTED, "the wait was interrupted; the work goes on");
    if (task.has_ended()) break;
  }
}

void WorkQueue::await(const Task& task, Clock::time_point deadline, const WorkQueue* dependent) {
  require_other_thread();
  Lock lock(mutex_);
  wait_for_end(lock, task, deadline, dependent);
}

void WorkQueue::await_newest() {
  Lock lock(mutex_);
  if (const auto newest = newest_.lock()) wait_for_end(lock, *newest, Clock::time_point::max(), nullptr);
}

bool WorkQueue::is_idle(bool hurries) {
  const std::lock_guard lock(mutex_);
  if (hurries && unfinished_ != 0 && !driven_) wake(true);
  return unfinished_ == 0;
}

std::optional<Error> WorkQueue::first_error() {
  const std::lock_guard lock(mutex_);
  return first_error_;
}

std::optional<Error> WorkQueue::take_error() {
  const std::lock_guard lock(mutex_);
  return std::exchange(first_error_, std::nullopt);
}

void WorkQueue::rest(Lock& lock) {
  const auto quiet = Clock::now() - woken_at_;
  if (policy_ == WaitPolicy::awake && quiet < kLongestSpin) return yield_unlocked(lock);
  if (quiet >= kPollInterval + extra_interval_) return wakes_.wait(lock);
  is_polling_ = true;
  const bool came_unasked = wakes_.wait_for(lock, kPollInterval + extra_interval_) == std::cv_status::timeout;
  is_polling_ = false;
  if (!came_unasked || driven_ || !has_work() || Clock::now() - woken_at_ <= kLateStart) return;
  prompt_wakes_ = kPromptWakes;
  extra_interval_ = {};
}

void WorkQueue::serve() {
  own_thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  for (Lock lock(mutex_); !closing_ || driven_ || has_work();) {
    if (driven_ || !has_work())
      rest(lock);
    else
      drive_work(lock, nullptr, Clock::time_point::max());
  }
  // A later thread may get this one's id.
  own_thread_.store({}, std::memory_order_relaxed);
}

void WorkQueue::close() {
  assume_waiter();
  const std::lock_guard lock(mutex_);
  closing_ = true;
  wake(true);
}

}  // namespace tutti::core
