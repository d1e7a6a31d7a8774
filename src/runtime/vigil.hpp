// The part of a call that tells others who holds it up, and that ends it with a culprit when time runs out.
#pragma once

#include <functional>

#include "runtime/health.hpp"

namespace tutti::core {

class Vigil {
 public:
  Vigil() = default;
  Vigil(const Vigil&) = delete;
  Vigil& operator=(const Vigil&) = delete;
  ~Vigil() {
    if (stall_) [[unlikely]]
      stall_->noticeboard->withdraw(stall_->id);
  }

  // For every inspection. Short waits cost nothing.
  void keep(Health& health, Seconds stalled, Seconds timeout, const std::function<Holdup()>& holdup);

 private:
  struct Stall {
    Noticeboard* noticeboard;
    std::uint64_t id;
    Clock::time_point since;
    std::uint64_t roll_call;
    // These are lengths of the stall.
    Seconds roll_called_at;
    Seconds posted_at;
  };

  std::optional<Stall> stall_;
};

}  // namespace tutti::core
