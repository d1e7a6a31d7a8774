// The ranks that one algorithm works among, and the blocks that they hold.
#pragma once

#include <vector>

#include "plan/schedule.hpp"

namespace tutti::core {

// Values that travel together, since one rank is to own them all.
using Bundle = std::vector<Value>;
// By rank, and then by bundle.
using Holdings = std::vector<std::vector<Bundle>>;

// The bundles are dealt into parts, and member m owns part m. A reduce-scatter brings each part to its
// owner, and an all-gather spreads it from there. Parts may be empty, and so may a member's share of one,
// which is how the same two patterns also gather, scatter, broadcast and transpose.
//
// Members and parts are taken modulo size(). All that is said in one phase happens at once.
class Team {
 public:
  // `parts` holds bundle numbers.
  Team(Schedule& schedule, Holdings& holdings, std::vector<int> ranks, Groups parts, int phase);

  int size() const { return static_cast<int>(ranks_.size()); }
  // 0 to size() - 1.
  const std::vector<int>& members() const { return members_; }
  // Whether only the first member owns anything.
  bool is_unsliced() const;

  // The members in `from` give up their share of `part`, and `to` adds it to its own.
  void add(int to, std::span<const int> from, int part);
  void add(int to, int from, int part) { add(to, {&from, 1}, part); }
  // `to` gets `part` from `from`, unless it has it.
  void copy(int to, int from, int part);

  void next_phase();
  int phase() const { return phase_; }

 private:
  int wrap(int index) const { return (index % size() + size()) % size(); }
  Bundle& held(int member, int bundle) { return holdings_[ranks_[wrap(member)]][bundle]; }
  Bundle fetch(int rank, Bundle values);

  Schedule& schedule_;
  Holdings& holdings_;
  std::vector<int> ranks_;
  Groups parts_;
  std::vector<int> members_;
  int phase_;
  std::vector<Bundle*> given_up_;
  std::vector<std::pair<Bundle*, Bundle>> made_;
};

}  // namespace tutti::core
