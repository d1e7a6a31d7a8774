// What a call needs from another layer if its buffers are not in host memory.
#pragma once

#include "base/wait.hpp"
#include "plan/cursor.hpp"
#include "select/selector.hpp"

namespace tutti::core {

// Queues steps on a device. It is given a `wait` or an `acquire` only once the peers have queued what that
// waits for, and once their digests have been compared.
class DeviceExecutor {
 public:
  DeviceExecutor() = default;
  DeviceExecutor(const DeviceExecutor&) = delete;
  DeviceExecutor& operator=(const DeviceExecutor&) = delete;
  virtual ~DeviceExecutor() = default;

  // If it returns false, it is given the same step again.
  virtual bool perform(const Step& step, const Cursor& cursor) = 0;
};

// Takes over a call that has the turn.
class Offload {
 public:
  Offload() = default;
  Offload(const Offload&) = delete;
  Offload& operator=(const Offload&) = delete;
  virtual ~Offload() = default;

  // Returns whether it has started an exchange of its own on the executor, after which it is asked again.
  virtual bool prepare(std::uint64_t digest) = 0;
  // Whether the plan will run on device memory.
  virtual bool runs_on_device() const = 0;
  // These two stand in for the executor's.
  virtual void start(const Choice& choice, std::uint64_t digest) = 0;
  virtual Progress advance() = 0;
};

}  // namespace tutti::core
