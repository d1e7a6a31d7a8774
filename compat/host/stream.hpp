// A device's streams: the library's own, with the default stream's rules and capture on top.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "host/devices.hpp"
#include "host/queue.hpp"
#include "host/registry.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

class Capture;

// Enqueues something. A graph does so at every launch.
using Work = std::function<void(Queue&)>;

// A stream's place in a capture.
struct Branch {
  std::shared_ptr<Capture> capture;
  std::size_t index = 0;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // The default stream and the blocking ones of its device wait for each other.
  enum class Kind : std::uint8_t { standard, blocking, independent };

  static std::shared_ptr<Stream> create(Device device, Kind kind);
  // Also takes the special handles, which refer to `device`.
  static std::shared_ptr<Stream> of(void* handle, Device device);
  Stream(Device device, Kind kind) : device_(device), kind_(kind), queue_(device) {}

  // Its work still completes, and a failure is left to synchronize_device.
  void retire();

  Device device() const { return device_; }
  Kind kind() const { return kind_; }

  template <class Enqueue>
  void submit(Enqueue work) {
    if (const Branch own = branch(); own.capture) return add_to_capture(own, std::move(work));
    await_predecessors();
    work(queue_);
  }
  // Runs on the stream's thread.
  void call(std::function<void()> function);
  // Whether work that is submitted now would start at once. Never during a capture. If so, the stream
  // takes on the failures of those that it waits for, so that the caller may do the work itself.
  bool is_free();
  Outcomes unreported() const { return queue_.unreported(); }
  // Later work waits for what `other` has so far. Both are in one capture, or in none.
  void follow(Stream& other, bool shares_failure);

  // All three throw the first failure that has not been reported yet.
  void synchronize();
  bool synchronize_within(std::chrono::milliseconds longest);
  bool query();

  Branch branch() const;
  void set_branch(Branch branch);

  friend void synchronize_device(Device device);
  friend void release_when_unused(const std::shared_ptr<void>& memory);

 private:
  // Those that it waits for unasked.
  std::vector<std::shared_ptr<Stream>> predecessors() const;
  void await_predecessors();
  static void add_to_capture(const Branch& branch, Work work);
  void forbid_capture(const char* action) const;
  // Ends the retired streams that have neither work nor a failure to report.
  static void drop_retired();

  const Device device_;
  const Kind kind_;
  Queue queue_;
  std::atomic<bool> retired_{false};
  mutable std::mutex mutex_;
  Branch branch_;
  // Spares every call the lock.
  std::atomic<bool> is_captured_{false};
};

Registry<Stream>& streams();

void synchronize_device(Device device);
// Keeps the memory until all work that has been enqueued so far, on any device, is done.
void release_when_unused(const std::shared_ptr<void>& memory);

}  // namespace tutti::compat
#pragma GCC visibility pop
