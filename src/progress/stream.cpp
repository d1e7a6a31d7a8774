#include "progress/stream.hpp"

#include <pthread.h>

#include <utility>

namespace tutti::core {
namespace {

// The clock's type could not hold a deadline much further off.
constexpr Seconds kAsGoodAsForever{1e9};

void require_uninherited(const ProcessMark& mark) {
  if (mark.inherited())
    fail(TUTTI_INVALID_ARGUMENT, "the stream belongs to the parent of this forked process; make a new one");
}

void require_other_thread_than(std::thread::id worker) {
  if (worker == std::this_thread::get_id())
    fail(TUTTI_INVALID_ARGUMENT, "a callback cannot wait for its own stream; wait from another thread");
}

class FunctionCall final : public Operation {
 public:
  explicit FunctionCall(std::function<void()> function) : function_(std::move(function)) {}

  Progress progress() override {
    function_();
    return Progress::done;
  }
  Futex* futex() override { return nullptr; }
  bool crowded() const override { return false; }
  void inspect(Seconds /*stalled*/) override {}

 private:
  std::function<void()> function_;
};

}  // namespace

bool Completion::test() {
  require_uninherited(mark_);
  return queue_->test(outcome_);
}

bool Completion::wait_for(Seconds longest) {
  if (!(longest.count() >= 0))
    fail(TUTTI_INVALID_ARGUMENT, "the time to wait is {} s; it must not be negative", longest.count());
  return wait_until(Clock::now() + std::chrono::ceil<Clock::duration>(std::min(longest, kAsGoodAsForever)));
}

bool Completion::wait_until(Clock::time_point deadline, const WorkQueue* dependent) {
  require_uninherited(mark_);
  if (worker_ == std::this_thread::get_id() && test()) return true;
  require_other_thread_than(worker_);
  return queue_->await(outcome_, deadline, dependent);
}

Stream::Stream(Ordering ordering) : queue_(std::make_shared<WorkQueue>(ordering)) {
  const SignalShield shield;
  worker_ = std::thread([this] { queue_->serve(); });
  pthread_setname_np(worker_.native_handle(), "tutti-stream");
}

Stream::~Stream() { join(); }

void Stream::join() {
  queue_->close();
  if (worker_.joinable()) worker_.join();
}

void Stream::finish() {
  join();
  synchronize();
}

std::shared_ptr<Completion> Stream::enqueue(std::unique_ptr<Operation> operation, WorkKind kind) {
  require_uninherited(mark_);
  auto completion = std::make_shared<Completion>(queue_, worker_.get_id());
  queue_->push(std::move(operation), kind, {completion, &completion->outcome_});
  return completion;
}

std::shared_ptr<Completion> Stream::enqueue(std::function<void()> function, WorkKind kind) {
  return enqueue(std::make_unique<FunctionCall>(std::move(function)), kind);
}

void Stream::follow(std::shared_ptr<Completion> completion) {
  require_uninherited(completion->mark_);
  enqueue([this, completion = std::move(completion)] {
    completion->wait_until(Clock::time_point::max(), queue_.get());
  });
}

void Stream::require_own_process() const { require_uninherited(mark_); }

void Stream::require_other_thread() const { require_other_thread_than(worker_.get_id()); }

std::shared_ptr<Completion> Stream::mark() {
  const auto report = [this] {
    if (const auto error = queue_->first_error()) throw Error(*error);
  };
  return enqueue(report, WorkKind::mark);
}

bool Stream::test() {
  require_uninherited(mark_);
  if (!queue_->is_idle(true)) return false;
  if (const auto error = queue_->first_error()) throw Error(*error);
  return true;
}

void Stream::synchronize() {
  require_uninherited(mark_);
  if (!queue_->is_idle(false)) {
    require_other_thread();
    if (queue_->ordering() == Ordering::any_order) enqueue([] {}, WorkKind::mark);
    queue_->await_newest();
  }
  if (const auto error = queue_->take_error()) throw Error(*error);
}

}  // namespace tutti::core
