// Runs blocks, one at a time, on a thread of the host. Their threads run in a plain loop until one of them
// waits. From then on, to the end of that block, each has a fibre.
#pragma once

#include <boost/context/fiber.hpp>
#include <chrono>

#include "kernel/grid.hpp"
#include "kernel/stacks.hpp"
#include "kernel/warp.hpp"

namespace tutti::compat::kernel {

class Worker {
 public:
  explicit Worker(Grid& grid);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  void run();

  // Null outside a kernel. The rest is for the thread that is running.
  static Worker* current();
  tutti_compat::BlockVote sync_block(bool vote);
  bool is_cooperative() const { return launch_.is_cooperative; }
  void sync_grid();
  tutti_compat::Exchange exchange(tutti_compat::Meeting meeting, std::uint64_t value, unsigned source);
  void pause();
  [[noreturn]] void fail_thread(Fault fault, const std::string& reason);

 private:
  // Destroying a suspended fibre would throw through the program's frames, so it is only forgotten.
  union Fibre {
    Fibre() : context() {}
    ~Fibre() {}
    boost::context::fiber context;
  };
  struct Thread {
    Fibre fibre;
    uint3 index{};
    bool is_at_barrier = false;
    unsigned pauses = 0;
  };

  template <class Body>
  void start(Body body);
  void switch_to(boost::context::fiber&& fibre);
  void loop_over_blocks();
  void finish_block();
  void leave_plain_loop();
  void suspend();
  void note_exit();
  void release(unsigned warp, Lanes lanes);
  void release_barrier_if_full();
  void give_way_to_others();
  std::string describe_deadlock() const;

  Warp& own_warp() { return warps_[running_ / tutti_compat::warpSize]; }
  unsigned own_lane() const { return running_ % tutti_compat::warpSize; }
  void release(Lanes lanes) { release(running_ / tutti_compat::warpSize, lanes); }

  Grid& grid_;
  const Launch& launch_;
  Stacks stacks_;
  Fibre scheduler_;
  bool has_blocks_ = true;
  bool has_fibres_ = false;

  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::deque<unsigned> ready_;
  unsigned running_ = 0;
  unsigned started_ = 0;
  unsigned live_ = 0;
  tutti_compat::BlockVote votes_{};
  tutti_compat::BlockVote last_votes_{};
  bool awaits_grid_ = false;
  std::uint64_t pauses_ = 0;
  std::optional<std::chrono::steady_clock::time_point> wants_help_at_;
};

}  // namespace tutti::compat::kernel
