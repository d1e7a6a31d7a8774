#include "support/interpreter.hpp"

#include <algorithm>
#include <random>
#include <stdexcept>

namespace tutti::test {
namespace {

using namespace core;
using enum Collective;

// A block is its length and a hash of its contents. Reducing hashes the operands in order, so another
// order, grouping or rounding shows.
struct Block {
  int length = 0;
  std::uint64_t hash = 0;

  bool operator==(const Block&) const = default;
};

Block combine(const std::vector<Block>& operands) {
  Block result{operands.front().length, 1};
  for (const Block& operand : operands) result.hash = mix(result.hash, operand.hash);
  return result;
}

struct Rank {
  int round = 0;
  std::size_t next = 0;
  bool inside = false;
  int released = 0;
  std::vector<std::pair<int, int>> flags = std::vector<std::pair<int, int>>(kFlagDepth);
  std::vector<Block> in;
  std::vector<Block> out;
  std::vector<std::vector<Block>> slots;
};

class Machine {
 public:
  Machine(std::span<const Plan> plans, bool in_place)
      : plans_(plans),
        outline_(plans.front().outline),
        kind_(outline_.collective),
        size_(outline_.ranks),
        depth_(depth_of(outline_.pool)),
        in_place_(in_place),
        ranks_(size_) {
    const bool in_per_rank = kind_ == reduce_scatter || kind_ == scatter || kind_ == all_to_all;
    const bool out_per_rank = kind_ == all_gather || kind_ == gather || kind_ == all_to_all;
    for (int rank = 0; rank < size_; ++rank) {
      const bool off_root = rank != outline_.root;
      if (kind_ != barrier && !(off_root && (kind_ == broadcast || kind_ == scatter)))
        ranks_[rank].in.resize(in_per_rank ? size_ : outline_.slices);
      if (kind_ != barrier && !(off_root && (kind_ == reduce || kind_ == gather)))
        ranks_[rank].out.resize(out_per_rank ? size_ : outline_.slices);
      ranks_[rank].slots.assign(depth_, std::vector<Block>(outline_.cells));
    }
  }

  bool finished(int rank) const { return !ranks_[rank].inside && ranks_[rank].round == 2 * depth_ + 2; }

  // False if the rank must wait. Throws on a fault.
  bool advance(int rank) {
    Rank& self = ranks_[rank];
    if (finished(rank)) return false;
    if (!self.inside)
      enter(rank);
    else if (self.next == plans_[rank].steps.size())
      leave(rank);
    else if (perform(rank, plans_[rank].steps[self.next]))
      ++self.next;
    else
      return false;
    return true;
  }

 private:
  static void require(bool condition) {
    if (!condition) throw std::out_of_range("fault");
  }

  Block fresh_input(int rank, int block, int round) const {
    const bool by_sender = kind_ == all_gather || kind_ == gather || kind_ == all_to_all;
    return {(by_sender ? rank * size_ : 0) + block, mix(mix(mix(2, rank), block), round)};
  }

  Block wanted(int rank, int block, int round) const {
    if (kind_ == broadcast) return fresh_input(outline_.root, block, round);
    if (kind_ == scatter) return fresh_input(outline_.root, rank, round);
    if (kind_ == all_gather || kind_ == gather) return fresh_input(block, 0, round);
    if (kind_ == all_to_all) return fresh_input(block, rank, round);
    std::vector<Block> operands(size_);
    for (int peer = 0; peer < size_; ++peer)
      operands[peer] = fresh_input(peer, kind_ == reduce_scatter ? rank : block, round);
    return combine(operands);
  }

  Block& at(Place place, int round) {
    Rank& owner = ranks_.at(place.rank);
    if (place.space == Space::cell) return owner.slots[round % depth_].at(place.block);
    if (place.space == Space::out) return owner.out.at(place.block);
    Block& separate = owner.in.at(place.block);
    if (!in_place_ || owner.out.empty()) return separate;
    if (owner.in.size() == owner.out.size()) return owner.out[place.block];
    if (owner.in.size() == 1) return owner.out[place.rank];
    return place.block == place.rank ? owner.out[0] : separate;
  }

  void enter(int rank) {
    Rank& self = ranks_[rank];
    self.inside = true;
    self.next = 0;
    ++self.round;
    for (int block = 0; block < std::ssize(self.in); ++block)
      at(input(rank, block), 0) = fresh_input(rank, block, self.round);
  }

  void leave(int rank) {
    Rank& self = ranks_[rank];
    for (int block = 0; block < std::ssize(self.out); ++block)
      require(self.out[block] == wanted(rank, block, self.round));
    for (int block = 0; !in_place_ && block < std::ssize(self.in); ++block)
      require(self.in[block] == fresh_input(rank, block, self.round));
    for (const Rank& peer : ranks_) require(kind_ != barrier || peer.round >= self.round);
    std::ranges::fill(self.in, Block{});
    std::ranges::fill(self.out, Block{});
    self.inside = false;
  }

  bool perform(int rank, const Step& step) {
    Rank& self = ranks_[rank];
    switch (step.action) {
      case Action::acquire:
        return std::ranges::all_of(
            ranks_, [&](const Rank& peer) { return peer.released >= self.round - step.number; });
      case Action::wait:
        return ranks_.at(step.peer).flags[self.round % kFlagDepth] >=
               std::pair<int, int>(self.round, step.number);
      case Action::post: self.flags[self.round % kFlagDepth] = {self.round, step.number}; break;
      case Action::release: self.released = self.round; break;
      default: move(rank, step);
    }
    return true;
  }

  void move(int rank, const Step& step) {
    const int round = ranks_[rank].round;
    const int lap = round / depth_ % 2;
    const int length = (step.extent.space == Space::in ? fresh_input(rank, step.extent.block, 0)
                                                       : wanted(rank, step.extent.block, 0))
                           .length;
    std::vector<Block> operands;
    for (const Place source : plans_[rank].sources(step, lap)) operands.push_back(at(source, round));
    Block result = step.action == Action::copy ? operands.at(0) : combine(operands);
    result.length = length;
    for (const Place destination : plans_[rank].destinations(step, lap)) at(destination, round) = result;
  }

  std::span<const Plan> plans_;
  const Outline& outline_;
  Collective kind_;
  int size_;
  int depth_;
  bool in_place_;
  std::vector<Rank> ranks_;
};

}  // namespace

bool runs_correctly(std::span<const Plan> plans, bool in_place, std::uint64_t seed) try {
  Machine machine(plans, in_place);
  std::mt19937_64 random(seed);
  const int size = static_cast<int>(plans.size());
  for (bool moved = true; moved;) {
    // Bursts of every length, from single steps to as far as a rank can get.
    const std::uint64_t burst = std::uint64_t{1} << (seed % 2 == 0 ? random() % 3 : random() % 13);
    const int first = static_cast<int>(random() % size);
    moved = false;
    for (int offset = 0; offset < size && !moved; ++offset)
      for (std::uint64_t step = 0; step < burst && machine.advance((first + offset) % size); ++step)
        moved = true;
  }
  for (int rank = 0; rank < size; ++rank)
    if (!machine.finished(rank)) return false;
  return true;
} catch (const std::out_of_range&) {
  return false;
}

}  // namespace tutti::test
