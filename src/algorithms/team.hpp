// The ranks that one pattern works among, as one of them sees it.
#pragma once

#include <bit>
#include <climits>
#include <cstdlib>
#include <span>
#include <vector>

namespace tutti::core {

// `count` members or parts, from `first` on, modulo the size of the team.
struct Members {
  bool operator==(const Members&) const = default;

  int first = 0;
  int count = 1;
  int stride = 1;
};

struct Move {
  int to;
  int from;
  Members parts;
  // Whose shares of each part it carries, added up or side by side. They are consecutive.
  Members shares;
};

// The blocks are dealt into parts, and member m owns part m. A reduce-scatter brings all shares of each part
// to its owner, and an all-gather spreads it from there. Parts may be empty, and so may a member's share of
// one, which is how the same two patterns also gather, scatter, broadcast and transpose.
//
// A pattern names the moves of one phase that touch self(), and may name others. Each says all that its
// receiver needs to know, so no rank has to follow what the others do.
class Team {
 public:
  Team(int size, int self) : size_(size), self_(self) {}

  int size() const { return size_; }
  int self() const { return self_; }
  Members all() const { return {0, size_}; }

  // `from` gives up what it holds of `parts`, and `to` adds that to its own.
  void add(int to, int from, Members parts, Members shares) {
    const Move move{wrap(to), wrap(from), parts, shares};
    if (parts.count > 0 && (move.to == self_) != (move.from == self_)) moves_.push_back(move);
  }
  void add(int to, int from, Members parts) { add(to, from, parts, {from}); }
  void copy(int to, int from, Members parts) { add(to, from, parts, all()); }

  int wrap(int index) const { return index >= 0 && index < size_ ? index : (index % size_ + size_) % size_; }
  bool contains(Members members, int member) const {
    const int distance = wrap(members.stride > 0 ? member - members.first : members.first - member);
    return distance % members.stride == 0 && distance / std::abs(members.stride) < members.count;
  }

  std::span<const Move> moves() const { return moves_; }
  void next_phase() { moves_.clear(); }

 private:
  int size_;
  int self_;
  std::vector<Move> moves_;
};

// The checker proves all that a pattern claims here.
struct Pattern {
  static constexpr int kAnySize = INT_MAX;

  void (*run)(Team&, int phase);
  int (*phases)(int size);
  bool (*keeps_order)(int size) = [](int size) { return size <= 2; };
  // Up to this size, every share goes straight to its part's owner, and every part straight from there.
  int direct_up_to = 2;
  // A sum of one part in which members that exchange their shares both keep the result.
  bool sums_everywhere = false;
  // In an all-to-all, a member sends at most this many halves of its own blocks' number in one phase.
  int load = 1;
};

inline bool for_any_size(int /*size*/) { return true; }
inline int one_phase(int /*size*/) { return 1; }
inline int phase_for_each_peer(int size) { return size - 1; }
inline int phase_for_each_bit(int size) { return static_cast<int>(std::bit_width(size - 1U)); }

// How many of 0, `stride`, 2 * `stride`... are below `limit`.
inline int multiples_below(int limit, int stride) { return (limit + stride - 1) / stride; }

}  // namespace tutti::core
