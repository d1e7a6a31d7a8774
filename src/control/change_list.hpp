// What a rank knows of all ranks, and in which order it has learnt it, so that each partner can be sent just
// what it lacks. Ranks in one state share one message, which in a healthy job leaves a few for any size.
#pragma once

#include <vector>

#include "control/messages.hpp"

namespace tutti::core {

class ChangeList {
 public:
  using Version = std::uint64_t;

  explicit ChangeList(const Membership& membership) : membership_(membership), entries_(membership.ranks()) {}

  // Reading a neighbour's counters takes their lines from it, so that waits until a ping asks for them.
  void look_at_neighbours(bool is_asked);
  // Costs nothing unless the segment has news of them.
  void look_at_distant_ranks();
  Version version() const { return version_; }
  void send_since(Version known, ControlConnection& connection) const;

 private:
  struct Entry {
    Report report;
    // When it has last changed, and when its calls have.
    Version changed = 0;
    Version called = 0;
  };

  void update(int rank);

  const Membership& membership_;
  std::vector<Entry> entries_;
  Version version_ = 0;
  std::uint64_t changes_ = 0;
};

}  // namespace tutti::core
