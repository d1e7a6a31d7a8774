// Copies, fills and frees, in the order that the vendors' runtimes keep.
#pragma once

#include "host/memory.hpp"
#include "host/stream.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// All three vendors number them so.
enum class Direction : int { host_to_host, host_to_device, device_to_host, device_to_device, inferred };

// Both are checked when they are made.
class Copy {
 public:
  // A wrong direction only gives a warning.
  Copy(void* to, const void* from, std::size_t bytes, Direction direction);

  void run() const;
  // As in CUDA, ordinary host memory is read or written before this returns.
  void enqueue(Stream& stream) const;
  bool stays_on_device() const { return to_on_device_ && from_on_device_; }

 private:
  void* to_;
  const void* from_;
  std::size_t bytes_;
  bool to_on_device_ = false;
  bool from_on_device_ = false;
  bool to_is_ordinary_ = false;
  bool from_is_ordinary_ = false;
};

class Fill {
 public:
  Fill(void* memory, int byte, std::size_t bytes)
      : memory_(accessible(memory, bytes, "the memory")), byte_(byte), bytes_(bytes) {}

  void run() const;
  void enqueue(Stream& stream) const;

 private:
  void* memory_;
  int byte_;
  std::size_t bytes_;
};

// Unlike release(), this waits for nothing, but the pages last until the work that may use them is done.
void release_later(void* memory, Place place, Place other_place);

}  // namespace tutti::compat
#pragma GCC visibility pop
