#include "collective/rank.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "collective/platform.hpp"

namespace tutti::compat {
namespace {

constexpr std::size_t kMostIdleStreams = 16;

int is_set(void* flag) {
  return static_cast<std::atomic<bool>*>(flag)->load(std::memory_order_relaxed) ? 1 : 0;
}

using Flags = std::array<std::atomic<bool>*, 2>;

int is_either_set(void* flags) { return std::ranges::any_of(*static_cast<Flags*>(flags), is_set) ? 1 : 0; }

}  // namespace

std::vector<std::shared_ptr<Rank>> Rank::create_all(Vendor vendor, int ranks, const int* ordinals,
                                                    const tutti_options* options) {
  if (ranks < 0 || ranks > TUTTI_MAX_LOCAL_RANKS)
    fail(Fault::bad_value, "the number of devices is {}; it must be 0 to {}", ranks, TUTTI_MAX_LOCAL_RANKS);
  std::vector<std::shared_ptr<Rank>> all;
  for (int rank = 0; rank < ranks; ++rank) {
    const Device device = device_at(vendor, ordinals == nullptr ? rank : ordinals[rank]);
    if (ordinals != nullptr && !has_real_devices() &&
        std::count(ordinals, ordinals + rank, device.ordinal) != 0)
      fail(Fault::misuse, "device {} is listed twice; list each once", device.ordinal);
    all.push_back(std::make_shared<Rank>(device));
  }
  std::vector<tutti_comm*> made(all.size());
  if (ranks != 0) require_ok(tutti_comm_create_all(made.data(), ranks, options));
  for (int rank = 0; rank < ranks; ++rank) all[rank]->adopt(made[rank]);
  return all;
}

std::shared_future<void> Rank::start(Task task) {
  std::unique_lock lock(mutex_);
  std::shared_future<void> done = tasks_.emplace_back(Job{std::move(task), {}}).done.get_future();
  if (std::exchange(working_, true)) return done;
  try {
    std::thread([self = shared_from_this()] { self->run_tasks(); }).detach();
  } catch (const std::exception&) {
    // Without a thread it still has to turn up, or its peers would wait until their timeout.
    lock.unlock();
    run_tasks();
  }
  return done;
}

void Rank::run_tasks() {
  std::unique_lock lock(mutex_);
  while (!tasks_.empty()) {
    Task task = std::move(tasks_.front().task);
    lock.unlock();
    std::exception_ptr error;
    try {
      tutti_set_interrupt_check(is_set, &aborted_);
      std::exchange(task, {})();
    } catch (...) {
      error = std::current_exception();
    }
    tutti_set_interrupt_check(nullptr, nullptr);
    lock.lock();
    std::promise<void> done = std::move(tasks_.front().done);
    tasks_.pop_front();
    error ? done.set_exception(error) : done.set_value();
    changed_.notify_all();
  }
  working_ = false;
}

void Rank::join(Rank& through, Make make) {
  through.start([self = shared_from_this(), parent = &through, make = std::move(make)] {
    Flags aborted{&self->aborted_, &parent->aborted_};
    try {
      tutti_set_interrupt_check(is_either_set, &aborted);
      tutti_comm* made = nullptr;
      require_ok(make(&made));
      self->adopt(made);
    } catch (...) {
      const std::lock_guard lock(self->mutex_);
      self->state_ = State::failed;
      self->changed_.notify_all();
      self->failure_ = current_failure();
    }
  });
}

void Rank::adopt(tutti_comm* comm) {
  const std::lock_guard lock(mutex_);
  comm_ = std::make_shared<Communicator>(comm);
  // A rank that only takes part in a split gets no communicator.
  if (comm != nullptr && has_real_devices())
    require_ok(tutti_comm_announce_cuda_device(comm, device_.ordinal));
  if (aborted_.load(std::memory_order_relaxed)) comm_->abort();
  state_ = State::ready;
  changed_.notify_all();
}

bool Rank::has_tasks() const {
  const std::lock_guard lock(mutex_);
  return state_ == State::joining || !tasks_.empty();
}

void Rank::throw_failure() {
  if (!failure_) fail(Fault::bad_handle, "the communicator is destroyed");
  throw Failure(failure_->fault, failure_->what(), std::exchange(failure_->printed, true));
}

std::shared_ptr<const Communicator> Rank::comm() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return state_ != State::joining; });
  if (state_ != State::ready) throw_failure();
  return comm_;
}

bool Rank::has_joined_within(std::chrono::milliseconds longest) {
  std::unique_lock lock(mutex_);
  const auto has_joined = [&] { return state_ != State::joining; };
  return longest.count() == 0 ? has_joined() : changed_.wait_for(lock, longest, has_joined);
}

void Rank::check_health() {
  if (!has_joined_within({})) return;
  const tutti_status status = comm()->status();
  const std::lock_guard lock(mutex_);
  if (status == TUTTI_OK && !failure_of_calls_) return;
  is_acknowledged_->store(true, std::memory_order_relaxed);
  require_done(status);
  throw Failure(*failure_of_calls_);
}

void Rank::start_in_background(Task task) {
  start([this, task = std::move(task)] {
    try {
      task();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_of_calls_) failure_of_calls_ = current_failure();
    }
  });
}

std::shared_ptr<const Outcome> Rank::note_work(const tutti::Stream& queue,
                                               std::shared_ptr<const Request> request) {
  const std::lock_guard lock(mutex_);
  // Nothing tells when a stream has ended.
  if (latest_work_.size() >= kMostIdleStreams && !latest_work_.contains(queue.get()))
    std::erase_if(latest_work_, [](const auto& entry) { return entry.second->state().is_success(); });
  std::shared_ptr<const CallOutcome>& latest = latest_work_[queue.get()];
  if (!latest || &latest->request() != request.get())
    latest = std::make_shared<const CallOutcome>(std::move(request), is_acknowledged_, latest.get());
  return latest;
}

void Rank::note_end_of_work(tutti_status status) {
  if (!failure_of_calls_) failure_of_calls_ = failure_of_work(status);
}

std::shared_ptr<const tutti::Stream> Rank::cuda_stream(void* handle) {
  std::vector<std::shared_ptr<const tutti::Stream>> idle;
  const std::lock_guard lock(mutex_);
  if (const auto known = cuda_streams_.find(handle); known != cuda_streams_.end()) return known->second;
  // Each has a thread, and nothing tells when the program has destroyed its stream.
  if (cuda_streams_.size() >= kMostIdleStreams)
    std::erase_if(cuda_streams_, [&](const auto& entry) {
      return entry.second.use_count() == 1 && is_idle(*entry.second) && idle.emplace_back(entry.second);
    });
  for (const auto& stream : idle) note_end_of_work(tutti_stream_synchronize(stream->get()));
  auto stream = std::make_shared<tutti::Stream>(tutti::Stream::cuda(device_.ordinal, handle));
  // Programs count on NCCL never to let a stream pass a call that has failed.
  stream->hold_on_failure();
  return cuda_streams_.emplace(handle, std::move(stream)).first->second;
}

void Rank::flush() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return state_ != State::joining && tasks_.empty(); });
  lock.unlock();
  await_work();
}

void Rank::await_work() {
  std::unique_lock lock(mutex_);
  const auto unfinished = latest_work_;
  const auto on_gpu = cuda_streams_;
  lock.unlock();
  const auto note = [&](tutti_status status) {
    const std::lock_guard noting(mutex_);
    note_end_of_work(status);
  };
  for (const auto& [handle, stream] : on_gpu) note(tutti_stream_synchronize(stream->get()));
  for (const auto& [queue, outcome] : unfinished) note(tutti_request_wait(outcome->request().get()));
}

void Rank::cancel_work() {
  is_acknowledged_->store(true, std::memory_order_relaxed);
  comm()->abort();
  await_work();
}

void Rank::abort() {
  std::unique_lock lock(mutex_);
  aborted_.store(true, std::memory_order_relaxed);
  is_acknowledged_->store(true, std::memory_order_relaxed);
  if (comm_) comm_->abort();
  changed_.wait(lock, [&] { return state_ != State::joining && tasks_.empty(); });
}

void Rank::close() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Communicator> comm = std::exchange(comm_, nullptr);
  if (state_ == State::ready) state_ = State::closed;
  latest_work_.clear();
  const auto on_gpu = std::exchange(cuda_streams_, {});
  const std::optional<Failure> untold =
      is_acknowledged_->load(std::memory_order_relaxed) ? std::nullopt : failure_of_calls_;
  lock.unlock();
  try {
    if (comm.use_count() == 1) comm->destroy();
  } catch (const Error&) {
    const Failure failure = current_failure();
    throw Failure(failure.fault, failure.what(), true);
  }
  if (untold) throw Failure(*untold);
}

}  // namespace tutti::compat
