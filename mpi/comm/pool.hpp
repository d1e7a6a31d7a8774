// The Tutti communicators of a world's sub-communicators. One costs as much to make as a thousand calls, and
// holds memory and descriptors. So they are few, are made only as the program earns them, and serve one
// communicator after another of those with the same members.
#pragma once

#include <list>
#include <mutex>
#include <random>

#include "mpi/comm/backing.hpp"

namespace tutti::mpi {

// What must have been left to MPI before a Tutti communicator is made for it. A short call counts 1.
inline constexpr std::uint64_t kWorkPerBacking = 1024;
// So many are made at first without any work.
inline constexpr std::uint64_t kFreeBackings = 8;

class Pool {
 public:
  struct Request {
    Handle comm;
    int rank;
    Members members;
    // It has earned one by itself.
    bool is_busy;
    // Null, or one of the same processes on which all can call now. It agrees sooner than MPI would.
    Backing* idle_twin;
  };

  Pool(Backing& world, bool is_on_one_host) : world_(world), is_on_one_host_(is_on_one_host) {}

  // Collective, with a result that is null on all ranks or on none.
  Backing* lease(const Request& request);
  void release(Backing& backing);
  // Work that a communicator has done without one.
  void credit(std::uint64_t work);
  // Closes all, and returns the first failure that the program has not heard of.
  std::string close();

 private:
  static constexpr std::size_t kMostBackings = 32;

  struct Offer;

  Offer make_offer(const Request& request, Backing*& candidate);
  std::size_t descriptors_of(const Members& members) const;
  bool has_descriptors_for(const Members& members) const;
  Backing* make(const Request& request, Count stamp);
  template <class Matches>
  void retire_first(Matches matches);

  Backing& world_;
  const bool is_on_one_host_;
  std::mutex mutex_;
  // Those that were released last come last.
  std::list<Backing> backings_;
  std::uint64_t credit_ = kFreeBackings * kWorkPerBacking;
  // To make one, which is then not tried again.
  bool has_failed_ = false;
  std::string late_failure_;
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace tutti::mpi
