// Tutti's side of MPI_COMM_WORLD, or of a communicator that a program has made from a session.
#pragma once

#include <optional>

#include "mpi/comm/pool.hpp"
#include "mpi/comm/summary.hpp"

namespace tutti::mpi {

class World {
 public:
  // Collective. It throws on all ranks if one has a bad setting.
  World(Handle comm, int rank, int size);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  // `taken`, or why all its calls and those of its sub-communicators go to MPI.
  Outcome outcome() const { return outcome_; }
  Backing& backing() { return *backing_; }
  Pool& pool() { return *pool_; }
  // Equal for the ranks of one host.
  int host_of(int rank) const { return hosts_[rank]; }
  // Returns the first failure that the program has not heard of.
  std::string close();

 private:
  bool join(Handle comm, int rank, int size, bool is_on_one_host);

  Outcome outcome_ = Outcome::taken;
  std::optional<Backing> backing_;
  std::optional<Pool> pool_;
  std::vector<int> hosts_;
};

}  // namespace tutti::mpi
