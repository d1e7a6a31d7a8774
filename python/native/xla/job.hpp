// The communicators that serve XLA, from tutticcl.jax.initialize until the process ends.
#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "../bindings.hpp"

namespace tutti::python::xla {

// What XLA takes for a communicator. It ignores a failure to make one, so the group's calls throw that.
class Team {
 public:
  Team(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const { return rank_; }
  int size() const { return size_; }
  void open(std::shared_ptr<const Communicator> comm);
  void fail(const std::exception_ptr& failure);
  std::shared_ptr<const Communicator> share() const;
  // Aborts a call that is under way.
  void close();

 private:
  int rank_;
  int size_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Communicator> comm_;
  std::exception_ptr failure_;
};

// `devices` has the id of each rank's device. Rank 0 holds JAX's coordinator, so its process ends only when
// the others have left `lifeline`.
void start_job(std::shared_ptr<const Communicator> lifeline, std::vector<int> devices, bool knows_members);

// That happens by itself, unless the process ends with `_exit`.
void leave_job();

// One whose calls are refused.
const Team& no_team();
const Team& world();
// `first_device` and `position` are all that MPI is told of the group.
const Team& team_of(int first_device, int position);

}  // namespace tutti::python::xla
