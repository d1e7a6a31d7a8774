// A program's CUDA stream. Only the thread that makes a call adds to it, so that the call has its place among
// the program's own work. All members need the GPU's Scope.
#pragma once

#include "cuda/gpu.hpp"

namespace tutti::core::cuda {

struct Queue {
  // Refuses one of another context, and one that is being captured.
  void require_usable() const;
  bool is_legacy() const { return address_of(stream) <= kLegacyStream; }

  void copy(void* to, const void* from, std::size_t bytes) const;
  // The word changes once all that earlier work has written can be seen.
  void write(const void* word, std::uint64_t value) const;
  DeviceAddress allocate(std::size_t bytes) const;
  // `blocks` is how many the job could keep busy.
  void launch(Function kernel, const void* job, std::size_t blocks) const;

  Gpu* gpu;
  StreamHandle stream;
  // A call that fails keeps the stream from going on, until its communicator is aborted or destroyed.
  bool holds_on_failure = false;
};

// Device memory that comes and goes in the stream's order, which waits for nothing.
class PooledMemory {
 public:
  PooledMemory(const Queue& queue, std::size_t bytes);
  PooledMemory(const PooledMemory&) = delete;
  PooledMemory& operator=(const PooledMemory&) = delete;
  ~PooledMemory();

  std::byte* data() const { return pointer_to(address_); }

 private:
  Queue queue_;
  DeviceAddress address_ = 0;
};

}  // namespace tutti::core::cuda
