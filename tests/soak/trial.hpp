// One job with one fault, both drawn from a seed.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace tutti::test {

enum class FrontEnd : std::uint8_t { native, nccl, openmpi, mpich, torch, jax };
inline constexpr std::array kFrontEndNames{"native", "nccl", "openmpi", "mpich", "torch", "jax"};

// The first seeds of every hundred go to one front end each, and the others are dealt by fixed shares.
FrontEnd front_end_of(std::uint64_t seed);

using Variables = std::map<std::string, std::string>;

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

  Trial(FrontEnd struck, std::uint64_t number, bool may_cut, int jobs_at_once);

  bool is_harmless() const { return fault >= Fault::pause; }
  bool needs_timeout() const { return !is_harmless() && (fault != Fault::kill || at_start_up); }
  bool is_mpi() const { return front_end == FrontEnd::openmpi || front_end == FrontEnd::mpich; }
  // Whether a program can go on after an error. Otherwise the job must fail.
  bool can_shrink() const { return !is_mpi() && front_end != FrontEnd::jax; }
  // By mpirun, or by the loss of JAX's coordinator.
  bool may_be_ended_first() const {
    return fault == Fault::kill && (is_mpi() || (front_end == FrontEnd::jax && victim == 0));
  }
  int host_of(int rank) const {
    return fault == Fault::cut ? (rank == victim ? 1 : 0) : rank * hosts / ranks;
  }
  Variables variables_of(int rank, const std::string& folder) const;
  std::string describe() const;

  FrontEnd front_end;
  std::uint64_t seed;
  Fault fault;
  int ranks;
  int hosts;
  bool uses_tcp;
  bool has_small_staging;
  int victim;
  bool at_start_up;
  // After the victim has started, or else after all have joined.
  int microseconds;
  // Of a pause or a delay.
  int lasts_microseconds;
  double timeout_seconds;
};

}  // namespace tutti::test
