// Threads that help a rank with long copies and sums. They never preempt another thread, and rest unless they
// find a processor idle. The caller does whatever they do not come for.
#pragma once

#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/numbers.hpp"
#include "base/settings.hpp"

namespace tutti::core {

// The memory of a socket is busy enough with so many.
inline constexpr int kMostThreadsOfARank = 16;
// A call that touches less fits the caches near its own core, or is over before a helper has woken.
inline constexpr std::size_t kShortestSharedCall = 4 * kMiB;

// A forked child must never destroy one.
class ThreadPool {
 public:
  // Null for one thread. `threads` counts the caller. Ranks that ask alike share a pool, whose threads start
  // when they are first needed.
  static std::shared_ptr<ThreadPool> on(const cpu_set_t& processors, int threads);
  // For work outside a communicator, which cannot know what processors are free. Null if no rank has a pool.
  static std::shared_ptr<ThreadPool> of_any_rank();

  ThreadPool(const cpu_set_t& processors, int threads)
      : processors_(processors), threads_(threads), called_at_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Cuts `count` things into runs that are multiples of `unit`. `work` gets the first and the length of each,
  // and the number of its thread, and must not throw. If the pool is busy, the caller does it all.
  template <class Work>
  void split(std::size_t count, std::size_t unit, const Work& work) {
    run({[](const void* own, std::size_t first, std::size_t length, int thread) {
           (*static_cast<const Work*>(own))(first, length, thread);
         },
         &work, count, unit});
  }

 private:
  struct Job {
    void (*work)(const void*, std::size_t, std::size_t, int);
    const void* context;
    std::size_t count;
    std::size_t run_length;
  };

  void run(Job job);
  void start();
  void serve(int thread);
  void take_runs(int thread);
  void await_job(int thread);

  const cpu_set_t processors_;
  const int threads_;
  // Held by the caller whose job it is.
  std::mutex mutex_;
  bool has_started_ = false;
  // Until then the caller works alone.
  Clock::time_point resumes_at_;
  std::vector<std::thread> helpers_;
  // A helper reads it only after it has claimed a run.
  Job job_{};
  // By thread: kAsleep, or else when it was last woken.
  std::vector<std::atomic<Clock::time_point>> called_at_;
  // Resting helpers wait on these two.
  std::mutex rest_mutex_;
  std::condition_variable closing_;
  // Changes with each job, and when the pool closes.
  std::atomic<int> news_{0};
  // Runs. The first is negative once the pool closes.
  alignas(kLinePair) std::atomic<int> unclaimed_{0};
  alignas(kLinePair) std::atomic<int> unfinished_{0};
};

}  // namespace tutti::core
