#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

namespace tutti::compat {

// Returns the answer of a query. A GPU works while its program asks again and again, but a stream's thread
// needs that core. So a thread that does nothing but ask sleeps a little, for a time that is short beside its
// wait so far.
inline bool answer_poll(bool is_ready) {
  using namespace std::chrono;
  constexpr microseconds kLongestWork{20};
  constexpr microseconds kPatience{20};
  constexpr microseconds kLongestRest{200};
  // Not the wall's, since the thread may have lost its core between two queries.
  const auto own_time = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
  };
  thread_local steady_clock::time_point first;
  thread_local nanoseconds latest{};
  if (is_ready) {
    first = steady_clock::now();
    return true;
  }
  if (own_time() - latest > kLongestWork) first = steady_clock::now();
  if (const nanoseconds waited = steady_clock::now() - first; waited > kPatience)
    std::this_thread::sleep_for(std::min<nanoseconds>(waited / 16, kLongestRest));
  latest = own_time();
  return false;
}

}  // namespace tutti::compat
