#include "progress/stream.hpp"

#include <pthread.h>

#include <utility>

namespace tutti::core {
namespace {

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

std::shared_ptr<Task> Stream::enqueue(std::function<void()> function, WorkKind kind) {
  std::shared_ptr<Task> task = std::make_shared<TaskWith<FunctionCall>>(kind, nullptr, std::move(function));
  enqueue(task);
  return task;
}

void Stream::follow(std::shared_ptr<Task> task) {
  require_own_stream(task->mark());
  enqueue([this, task = std::move(task)] { task->wait_until(Clock::time_point::max(), queue_.get()); });
}

std::shared_ptr<Task> Stream::mark() {
  const auto report = [this] {
    if (const auto error = queue_->first_error()) throw Error(*error);
  };
  return enqueue(report, WorkKind::mark);
}

bool Stream::test() {
  require_own_process();
  if (!queue_->is_idle(true)) return false;
  if (const auto error = queue_->first_error()) throw Error(*error);
  return true;
}

void Stream::synchronize() {
  require_own_process();
  if (!queue_->is_idle(false)) {
    require_other_thread();
    if (queue_->ordering() == Ordering::any_order) enqueue([] {}, WorkKind::mark);
    queue_->await_newest();
  }
  if (const auto error = queue_->take_error()) throw Error(*error);
}

}  // namespace tutti::core
