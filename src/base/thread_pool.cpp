#include "base/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <system_error>

#include "base/process.hpp"
#include "base/processor.hpp"

namespace tutti::core {
namespace {

// So that a thread which comes late, or is slow, holds the others up for a small part of the job only.
constexpr int kRunsPerThread = 4;
// The steps of a long call follow each other within about this many pauses.
constexpr int kSpinsBetweenSteps = 2000;
// A helper that has to wait for a processor takes it from another thread, or holds the caller up. It then
// rests so much longer, which bounds what it can cost on a busy machine.
constexpr int kRestPerDelay = 100;
constexpr std::chrono::seconds kLongestRest{1};
// Less may be an interrupt or a page fault.
constexpr std::chrono::microseconds kShortestDelay{500};
constexpr Clock::time_point kAsleep{};

Clock::duration rest_after(Clock::duration delay) {
  return delay < kShortestDelay ? Clock::duration()
                                : std::min<Clock::duration>(delay * kRestPerDelay, kLongestRest);
}

// Returns whether it has changed.
bool spin_while(const std::atomic<int>& counter, int value) {
  for (int spin = 0; spin < kSpinsBetweenSteps; ++spin, relax_while_spinning())
    if (counter.load(std::memory_order_acquire) != value) return true;
  return false;
}

struct Known {
  ProcessMark mark;
  cpu_set_t processors;
  int threads;
  std::weak_ptr<ThreadPool> pool;
};

// Call it with process_mutex() locked.
std::vector<Known>& known_pools() {
  auto& known = immortal<std::vector<Known>>();
  std::erase_if(known, [](const Known& entry) { return entry.mark.inherited() || entry.pool.expired(); });
  return known;
}

}  // namespace

std::shared_ptr<ThreadPool> ThreadPool::of_any_rank() {
  const std::lock_guard lock(process_mutex());
  const std::vector<Known>& known = known_pools();
  return known.empty() ? nullptr : known.front().pool.lock();
}

std::shared_ptr<ThreadPool> ThreadPool::on(const cpu_set_t& processors, int threads) {
  if (threads <= 1) return nullptr;
  const std::lock_guard lock(process_mutex());
  std::vector<Known>& known = known_pools();
  for (const Known& entry : known)
    if (auto pool = entry.threads == threads && CPU_EQUAL(&entry.processors, &processors) ? entry.pool.lock()
                                                                                          : nullptr)
      return pool;
  auto pool = std::make_shared<ThreadPool>(processors, threads);
  known.push_back({{}, processors, threads, pool});
  return pool;
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(rest_mutex_);
    unclaimed_.store(-1, std::memory_order_release);
  }
  closing_.notify_all();
  news_.fetch_add(1, std::memory_order_release);
  news_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::start() try {
  const SignalShield shield;
  for (int thread = 1; thread < threads_; ++thread) {
    const pthread_t helper = helpers_.emplace_back([this, thread] { serve(thread); }).native_handle();
    const sched_param ordinary{};
    pthread_setname_np(helper, "tutti-helper");
    pthread_setaffinity_np(helper, sizeof processors_, &processors_);
    // The idle class could leave a helper without a processor for a second, in the middle of a run.
    pthread_setschedparam(helper, SCHED_BATCH, &ordinary);
  }
} catch (const std::system_error&) {
  // The caller does the work of those that the system refuses.
}

void ThreadPool::serve(int thread) {
  while (unclaimed_.load(std::memory_order_acquire) >= 0) {
    if (!spin_while(unclaimed_, 0)) await_job(thread);
    take_runs(thread);
  }
}

void ThreadPool::await_job(int thread) {
  for (;;) {
    const int news = news_.load(std::memory_order_acquire);
    if (unclaimed_.load(std::memory_order_acquire) < 0) return;
    called_at_[thread].store(kAsleep, std::memory_order_release);
    news_.wait(news, std::memory_order_acquire);
    const Clock::time_point called_at = called_at_[thread].load(std::memory_order_acquire);
    const Clock::duration rest =
        called_at == kAsleep ? Clock::duration() : rest_after(Clock::now() - called_at);
    if (rest == Clock::duration()) return;
    std::unique_lock lock(rest_mutex_);
    closing_.wait_for(lock, rest, [&] { return unclaimed_.load(std::memory_order_acquire) < 0; });
  }
}

void ThreadPool::take_runs(int thread) {
  for (int left = unclaimed_.load(std::memory_order_acquire); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acq_rel)) continue;
    const std::size_t first = (divide_up(job_.count, job_.run_length) - left) * job_.run_length;
    job_.work(job_.context, first, std::min(job_.run_length, job_.count - first), thread);
    if (unfinished_.fetch_sub(1, std::memory_order_acq_rel) == 1) unfinished_.notify_one();
    --left;
  }
}

void ThreadPool::run(Job job) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const auto began = Clock::now();
  if (!lock || job.count <= job.run_length || began < resumes_at_)
    return job.work(job.context, 0, job.count, 0);
  if (!std::exchange(has_started_, true)) start();
  job.run_length =
      round_up(divide_up(job.count, static_cast<std::size_t>(threads_) * kRunsPerThread), job.run_length);
  job_ = job;
  const int runs = static_cast<int>(divide_up(job.count, job.run_length));
  unfinished_.store(runs, std::memory_order_relaxed);
  unclaimed_.store(runs, std::memory_order_release);
  for (std::atomic<Clock::time_point>& called_at : called_at_)
    if (called_at.load(std::memory_order_acquire) == kAsleep)
      called_at.store(Clock::now(), std::memory_order_release);
  news_.fetch_add(1, std::memory_order_release);
  news_.notify_all();
  take_runs(0);
  const auto ended = Clock::now();
  // By sleeping it frees a processor for a helper that has lost its own.
  while (const int left = unfinished_.load(std::memory_order_acquire))
    if (!spin_while(unfinished_, left)) unfinished_.wait(left, std::memory_order_acquire);
  // Alone it would have been done by then.
  const auto now = Clock::now();
  resumes_at_ = now + rest_after(now - ended - (ended - began) * (threads_ - 1));
}

}  // namespace tutti::core
