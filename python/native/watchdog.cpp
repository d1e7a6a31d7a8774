#include "watchdog.hpp"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

#include "bindings.hpp"

namespace tutti::python {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{50};
constexpr std::chrono::seconds kGraceBeforeAbort{2};

// Guarded by the GIL. It is never freed, since daemon threads may outlast static objects.
std::vector<Watchdog*>& all_watchdogs() {
  static auto* const watchdogs = new std::vector<Watchdog*>;
  return *watchdogs;
}

}  // namespace

Watchdog::Watchdog(bool ends_process, std::string rank, std::string note)
    : ends_process_(ends_process), rank_(std::move(rank)), note_(std::move(note)) {
  all_watchdogs().reserve(all_watchdogs().size() + 1);
  if (ends_process_) thread_ = std::thread([this] { run(); });
  all_watchdogs().push_back(this);
}

Watchdog::~Watchdog() {
  std::erase(all_watchdogs(), this);
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  stopping_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::watch(const Stream& stream, nb::object owner) {
  owners_.push_back(std::move(owner));
  const std::lock_guard lock(mutex_);
  streams_.push_back(&stream);
}

void Watchdog::forget(const Stream& stream, nb::handle owner) {
  {
    const std::lock_guard lock(mutex_);
    std::erase(streams_, &stream);
  }
  std::erase_if(owners_, [&](const nb::object& each) { return each.is(owner); });
}

bool Watchdog::allows_abort() {
  const State now = state_after_grace();
  if (now.failure && ends_process_) end_for_failure(*now.failure);
  if (now.failure) return false;
  if (now.has_calls) end_process("its group has to be aborted while calls on CUDA tensors are under way");
  return true;
}

void Watchdog::prepare_all_for_abort() {
  for (Watchdog* watchdog : all_watchdogs())
    if (!watchdog->is_inherited()) watchdog->allows_abort();
}

void Watchdog::prepare_for_release(const Communicator& comm, bool is_exiting) {
  if (!ends_process_ && !is_exiting) return;
  // A stream tells of a failure only once all its calls have noticed it.
  const State now = state().has_calls && comm.status() != TUTTI_OK ? state_after_grace() : state();
  if (now.failure) end_for_failure(*now.failure);
}

Watchdog::State Watchdog::state() {
  const std::lock_guard lock(mutex_);
  State found;
  for (const Stream* stream : streams_) {
    try {
      found.has_calls |= !stream->test();
    } catch (const Error& error) {
      return {false, std::string(without_function(error.what()))};
    }
  }
  return found;
}

Watchdog::State Watchdog::state_after_grace() {
  const auto deadline = std::chrono::steady_clock::now() + kGraceBeforeAbort;
  for (;;) {
    if (State now = state(); !now.has_calls || std::chrono::steady_clock::now() > deadline) return now;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Watchdog::run() {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "tutti-watchdog");
  for (;;) {
    if (const State now = state(); now.failure) end_for_failure(*now.failure);
    std::unique_lock lock(mutex_);
    if (stopping_.wait_for(lock, kWatchInterval, [this] { return is_stopped_; })) return;
  }
}

void Watchdog::end_for_failure(const std::string& failure) const {
  end_process("a call on CUDA tensors has failed: " + failure + note_ +
              (ends_process_ ? ". To handle this in the program, set TORCH_NCCL_ASYNC_ERROR_HANDLING=0"
                             : ". The program has neither aborted nor destroyed the group"));
}

// Exit handlers would release the streams, or wait for them.
void Watchdog::end_process(const std::string& reason) const {
  const std::string line =
      "tutti: " + rank_ + " ends its process, so that no wrong result is used, since " + reason + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  _exit(EXIT_FAILURE);
}

}  // namespace tutti::python
