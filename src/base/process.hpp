// Process-wide state that must stay sound across fork().
#pragma once

#include <atomic>
#include <csignal>
#include <mutex>
#include <string_view>
#include <utility>

namespace tutti::core {

// Guards the process's registries. fork() holds it, so a child never inherits one half-changed.
std::mutex& process_mutex();

// Remembers the process that made an object, since a forked child lacks its threads and descriptors.
class ProcessMark {
 public:
  ProcessMark();
  bool inherited() const { return generation_ != current_generation.load(std::memory_order_relaxed); }

 private:
  friend class ForkHandlers;
  static inline std::atomic<unsigned> current_generation{0};
  unsigned generation_;
};

// Owns a descriptor. A forked child closes all of them: otherwise it would keep its parent's sockets
// open, and hide the parent's death.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)), mark_(other.mark_) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(mark_, other.mark_);
    return *this;
  }
  ~Descriptor();

  // `open` returns a descriptor or -1, must not block, and runs while no fork can happen.
  template <class Open>
  static Descriptor try_open(Open open) {
    Descriptor result;
    const std::lock_guard lock(process_mutex());
    result.adopt(open());
    return result;
  }

  template <class Open>
  static Descriptor open(std::string_view action, Open open) {
    Descriptor result = try_open(open);
    result.require(action);
    return result;
  }

  explicit operator bool() const { return number_ >= 0 && !mark_.inherited(); }
  int get() const { return number_; }

 private:
  void adopt(int number);
  void require(std::string_view action) const;

  int number_ = -1;
  ProcessMark mark_;
};

// Blocks signals while it lives, so that threads started meanwhile never take the program's signals.
class SignalShield {
 public:
  SignalShield();
  SignalShield(const SignalShield&) = delete;
  SignalShield& operator=(const SignalShield&) = delete;
  ~SignalShield();

 private:
  sigset_t previous_{};
};

// The process's one `T`. It is never destroyed, since threads may still use it while the process exits.
template <class T>
T& immortal() {
  static auto* const value = new T;
  return *value;
}

}  // namespace tutti::core
