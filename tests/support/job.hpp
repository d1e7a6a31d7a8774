// Runs a test's body on every rank, in real processes or threads. GoogleTest's checks work in both.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/types.h>

#include <chrono>
#include <functional>
#include <tutti/tutti.hpp>
#include <vector>

#include "plan/cluster.hpp"

namespace tutti::test {

using namespace std::chrono_literals;
using Comm = Communicator;
using Body = std::function<void(Comm&)>;
using Clock = std::chrono::steady_clock;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

#if defined(__SANITIZE_THREAD__)
// A child that has made an id cannot start ranks of its own there.
inline constexpr bool kForksOnce = true;
#else
inline constexpr bool kForksOnce = false;
#endif

// The promised time in which a fault is reported.
inline constexpr auto kPromptly = kSanitized ? 5s : 1s;

// A forked process. Its exit status says whether its checks held. It never outlives this object.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  Child& operator=(Child&&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void expect_success();

 private:
  pid_t pid_;
};

// Where the ranks of the functions below pose. It comes from TEST_HOSTS, a layout such as "3+1" that repeats
// for as many ranks as there are, so that one suite runs on every layout.
core::Cluster cluster_for(int ranks);

// Sets a variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
  std::string previous_;
};

// Memory that this process shares with those that it forks.
template <class T>
class Shared {
 public:
  Shared()
      : value_(new (mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
                   T{}) {}
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { munmap(value_, sizeof(T)); }

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

// Returns whether it has come true in time.
bool eventually(const std::function<bool()>& condition, Clock::duration longest = 20s);

void in_children(int count, const std::function<void(int)>& body);

std::vector<Child> start_processes(int ranks, const Body& body, const Options& options = {});
// Ranks listed as `casualties` may die or freeze.
void in_processes(int ranks, const Body& body, const Options& options = {},
                  const std::vector<int>& casualties = {});
void in_threads(int ranks, const Body& body, const Options& options = {});
// Processes, except that ThreadSanitizer cannot see across them, and qemu-user cannot start a thread in a
// child of a process that has threads.
void on_ranks(int ranks, const Body& body, const Options& options = {});

// Expects `action` to throw `status`, with all of `words` in the message, and to do so promptly.
void expect_error(tutti_status status, const std::vector<std::string>& words,
                  const std::function<void()>& action, Clock::duration within = kPromptly);
// The same for a status from the C interface.
void expect_status(tutti_status found, tutti_status status, const std::vector<std::string>& words);

// Sends a signal to this process: now, or while it is busy with what follows.
void suffer(int signal);
void suffer_soon(int signal);

// Checks one all-reduce.
void expect_usable(const Calls<false>& comm);

}  // namespace tutti::test
