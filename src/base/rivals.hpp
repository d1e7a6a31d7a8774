// What a thread has learnt about other work on its processor. A yield gives such a rival a whole time slice,
// whereas a sleeper takes the processor back when it is woken.
#pragma once

#include "base/settings.hpp"

namespace tutti::core {

class Rivals {
 public:
  // Yields, and now and then notes how long that took.
  void yield(bool crowded);
  void note_yield(Clock::time_point start, Clock::time_point end, bool crowded);
  // Asked once for each wait. After a while it says no, so that a yield can find out anew.
  bool forbid_yields() {
    arrivals_to_excuse_ = 0;
    return wary_waits_ != 0 && spend_wary_wait();
  }
  // A slice was not lost if many messages can be read before the next wait. Their sender has used it to run
  // ahead, and would have to wake a sleeper for each of them.
  void note_arrival() {
    if (arrivals_to_excuse_ == 0) return;
    if (--arrivals_to_excuse_ != 0) return;
    has_lost_ = false;
    wary_waits_ = 0;
  }

  // Spinning is in vain if the peer needs this very processor, or takes long. Then it is tried ever more
  // rarely.
  bool begin_spin();
  void note_vain_spin();
  void spin_again() { waits_without_spin_ = next_waits_without_spin_ = 0; }

 private:
  bool spend_wary_wait();

  // How many waits the latest loss has made wary, and how many of those are left.
  int wariness_ = 0;
  int wary_waits_ = 0;
  bool has_lost_ = false;
  Clock::time_point lost_at_;
  int quick_yields_ = 0;
  int untimed_yields_ = 0;
  int arrivals_to_excuse_ = 0;

  int waits_without_spin_ = 0;
  int next_waits_without_spin_ = 0;
  bool has_spun_well_ = false;
};

inline constinit thread_local Rivals rivals_of_this_thread;

}  // namespace tutti::core
