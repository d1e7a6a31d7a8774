// One job with one fault, both drawn from a seed.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace tutti::test {

struct Trial {
  enum class Fault : std::uint8_t {
    kill,
    stop,
    // It sleeps for good between two calls.
    absence,
    cut,
    // These two end in time, so no call may fail.
    pause,
    delay,
  };
  static constexpr std::array kFaultNames{"kill", "stop", "absence", "cut", "pause", "delay"};

  Trial(std::uint64_t number, bool may_cut);

  bool is_harmless() const { return fault >= Fault::pause; }
  int host_of(int rank) const {
    return fault == Fault::cut ? (rank == victim ? 1 : 0) : rank * hosts / ranks;
  }
  std::string describe() const;
  // In a process of its own, which it may leave in other namespaces. Failures go to GoogleTest.
  void run() const;

  std::uint64_t seed;
  Fault fault;
  int ranks;
  int hosts;
  bool uses_tcp;
  int victim;
  bool at_start_up;
  // After the victim has started, or else after all have joined.
  int microseconds;
};

}  // namespace tutti::test
