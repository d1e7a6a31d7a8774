#include "support/interpreter.hpp"

#include <algorithm>
#include <deque>
#include <random>
#include <stdexcept>
#include <utility>

namespace tutti::test {
namespace {

using namespace core;
using enum Collective;

void require(bool condition) {
  if (!condition) throw std::out_of_range("fault");
}

// A piece of a block. `total` is blind to the order of a sum, and `shape` sees nothing else.
struct Block {
  int length = -1;
  bool wide = false;
  std::uint64_t total = 0;
  std::uint64_t shape = 0;

  bool operator==(const Block&) const = default;
};

Block widen(Block block, int rank) { return {block.length, true, block.total * (2 * rank + 3), block.shape}; }
Block finish(Block sum) { return {sum.length, false, mix(3, sum.total), sum.shape}; }

// Neighbours pair up until one is left, which gives the fixed tree.
Block add(std::vector<Block> terms) {
  for (std::size_t gap = 1; gap < terms.size(); gap *= 2) {
    for (std::size_t left = 0; left + gap < terms.size(); left += 2 * gap) {
      terms[left].total += terms[left + gap].total;
      terms[left].shape = mix(4, terms[left].shape) + mix(4, terms[left + gap].shape);
    }
  }
  return terms.at(0);
}

// The memory that a message reads or writes, with the length and the width that its step gave.
struct Span {
  Block* memory;
  int length;
  bool wide;
};
using Message = std::vector<Span>;

// From one rank to another. Counts run on from round to round.
struct Wire {
  struct End {
    Message unfinished;
    std::deque<Message> started;
    int completed = 0;
    int before_round = 0;
  };

  End sender;
  End receiver;
  std::deque<std::vector<Block>> buffered;
};

struct Rank {
  const Plan* plan = nullptr;
  bool in_place = false;
  int round = 0;
  std::size_t next = 0;
  bool inside = false;
  int released = 0;
  std::vector<std::pair<int, int>> flags = std::vector<std::pair<int, int>>(kFlagDepth);
  // By block, and then by piece.
  std::vector<std::vector<Block>> in;
  std::vector<std::vector<Block>> out;
  std::vector<std::vector<Block>> slots;
  std::vector<Block> spares;
};

class Machine {
 public:
  Machine(std::vector<Rank> ranks, const Topology& topology, bool buffers)
      : topology_(topology),
        outline_(ranks.front().plan->outline),
        kind_(outline_.collective),
        size_(outline_.ranks),
        depth_(depth_of(outline_.pool)),
        buffers_(buffers),
        ranks_(std::move(ranks)),
        wires_(static_cast<std::size_t>(size_) * size_) {
    const bool in_per_rank = kind_ == reduce_scatter || kind_ == scatter || kind_ == all_to_all;
    const bool out_per_rank = kind_ == all_gather || kind_ == gather || kind_ == all_to_all;
    const std::vector<Block> pieces(outline_.pieces);
    for (int rank = 0; rank < size_; ++rank) {
      const bool off_root = rank != outline_.root;
      if (kind_ != barrier && !(off_root && (kind_ == broadcast || kind_ == scatter)))
        ranks_[rank].in.resize(in_per_rank ? size_ : outline_.slices, pieces);
      if (kind_ != barrier && !(off_root && (kind_ == reduce || kind_ == gather)))
        ranks_[rank].out.resize(out_per_rank ? size_ : outline_.slices, pieces);
      ranks_[rank].slots.assign(depth_, std::vector<Block>(outline_.cells));
      ranks_[rank].spares.resize(ranks_[rank].plan->spares);
    }
  }

  // The ranks, and then the wires if there is a network.
  int actors() const { return size_ + (topology_.networked() ? size_ * size_ : 0); }

  // False if the actor must wait. Throws on a fault.
  bool advance(int actor) { return actor < size_ ? advance_rank(actor) : carry(wires_[actor - size_]); }

  bool all_finished() const {
    const auto is_idle = [](const Wire& wire) {
      return wire.sender.started.empty() && wire.receiver.started.empty() && wire.buffered.empty();
    };
    return std::ranges::all_of(ranks_, [&](const Rank& rank) { return finished(rank); }) &&
           std::ranges::all_of(wires_, is_idle);
  }

 private:
  bool finished(const Rank& rank) const { return !rank.inside && rank.round == 2 * depth_ + 2; }
  Wire& wire(int from, int to) {
    require(from < size_ && to < size_ && !topology_.near(from, to));
    return wires_[from * size_ + to];
  }

  bool advance_rank(int rank) {
    Rank& self = ranks_[rank];
    if (finished(self)) return false;
    if (!self.inside)
      enter(rank);
    else if (self.next == self.plan->steps.size())
      leave(rank);
    else if (perform(rank, self.plan->steps[self.next]))
      ++self.next;
    else
      return false;
    return true;
  }

  bool carry(Wire& link) const {
    if (!link.buffered.empty() && !link.receiver.started.empty()) {
      const Message& spans = link.receiver.started.front();
      require(spans.size() == link.buffered.front().size());
      for (std::size_t index = 0; index < spans.size(); ++index)
        *spans[index].memory = as(link.buffered.front()[index], spans[index].length, spans[index].wide);
      link.buffered.pop_front();
      link.receiver.started.pop_front();
      ++link.receiver.completed;
      return true;
    }
    if (link.sender.started.empty() || (!buffers_ && link.receiver.started.empty())) return false;
    std::vector<Block>& bytes = link.buffered.emplace_back();
    for (const Span span : link.sender.started.front())
      bytes.push_back(as(*span.memory, span.length, span.wide));
    link.sender.started.pop_front();
    ++link.sender.completed;
    return true;
  }

  // Taking a block for one of another size garbles it.
  static Block as(Block block, int length, bool wide) {
    return block.length == length && block.wide == wide ? block : Block{length, wide, mix(5, block.total), 0};
  }

  int length_of(int rank, int block, int piece) const {
    const bool by_sender = kind_ == all_gather || kind_ == gather || kind_ == all_to_all;
    const bool even = outline_.needs_even_counts && outline_.slices == 1;
    return (even ? 0 : (by_sender ? rank * size_ : 0) + block) * outline_.pieces + piece;
  }

  Block fresh_input(int rank, int block, int piece, int round) const {
    return {length_of(rank, block, piece), false, mix(mix(mix(mix(2, rank), block), piece), round),
            mix(6, rank)};
  }

  // The rank and the block that an output comes from. Any rank will do for a sum.
  std::pair<int, int> source_of(int rank, int block) const {
    if (kind_ == broadcast) return {outline_.root, block};
    if (kind_ == scatter) return {outline_.root, rank};
    if (kind_ == all_gather || kind_ == gather) return {block, 0};
    if (kind_ == all_to_all) return {block, rank};
    return {rank, kind_ == reduce_scatter ? rank : block};
  }

  bool is_right(Block found, Place place, int round) const {
    const auto [rank, block] = source_of(place.rank, place.block);
    if (kind_ != all_reduce && kind_ != reduce && kind_ != reduce_scatter)
      return found == fresh_input(rank, block, place.piece, round);
    std::vector<Block> host_sums;
    for (const std::vector<int>& host : topology_.cluster.hosts()) {
      std::vector<Block> terms(host.size());
      for (std::size_t index = 0; index < host.size(); ++index)
        terms[index] = widen(fresh_input(host[index], block, place.piece, round), host[index]);
      host_sums.push_back(add(std::move(terms)));
    }
    const Block wanted = finish(add(std::move(host_sums)));
    if (!outline_.keeps_order) found.shape = wanted.shape;
    return found == wanted;
  }

  Block& at(int user, Place place) {
    Rank& owner = ranks_.at(place.rank);
    require(place.space == Space::spare ? place.rank == user : topology_.near(user, place.rank));
    if (place.space == Space::cell) return owner.slots[ranks_[user].round % depth_].at(place.block);
    if (place.space == Space::spare) return owner.spares.at(place.block);
    if (place.space == Space::out) return owner.out.at(place.block).at(place.piece);
    Block& separate = owner.in.at(place.block).at(place.piece);
    if (!owner.in_place || owner.out.empty()) return separate;
    if (owner.in.size() == owner.out.size()) return owner.out[place.block][place.piece];
    if (owner.in.size() == 1) return owner.out[place.rank][place.piece];
    return place.block == place.rank ? owner.out[0][place.piece] : separate;
  }

  void enter(int rank) {
    Rank& self = ranks_[rank];
    self.inside = true;
    self.next = 0;
    ++self.round;
    for (int block = 0; block < std::ssize(self.in); ++block)
      for (int piece = 0; piece < outline_.pieces; ++piece)
        at(rank, input(rank, block, piece)) = fresh_input(rank, block, piece, self.round);
    for (int peer = 0; peer < size_; ++peer)
      for (Wire::End* end : {&wires_[rank * size_ + peer].sender, &wires_[peer * size_ + rank].receiver})
        end->before_round = end->completed + static_cast<int>(end->started.size());
  }

  void leave(int rank) {
    Rank& self = ranks_[rank];
    for (int piece = 0; piece < outline_.pieces; ++piece) {
      for (int block = 0; block < std::ssize(self.out); ++block)
        require(is_right(std::exchange(self.out[block][piece], {}), output(rank, block, piece), self.round));
      for (int block = 0; block < std::ssize(self.in); ++block)
        require(std::exchange(self.in[block][piece], {}) == fresh_input(rank, block, piece, self.round) ||
                self.in_place);
    }
    if (kind_ == barrier || outline_.everyone_hears_everyone)
      for (const Rank& peer : ranks_) require(peer.round >= self.round);
    self.inside = false;
  }

  bool perform(int rank, const Step& step) {
    Rank& self = ranks_[rank];
    const auto has_completed = [&](const Wire::End& end) {
      return end.completed >= end.before_round + step.number;
    };
    switch (step.action) {
      case Action::acquire:
        for (int peer = 0; peer < size_; ++peer)
          if (topology_.near(rank, peer) && ranks_[peer].released < self.round - step.number) return false;
        break;
      case Action::wait:
        require(step.peer < size_ && topology_.near(rank, step.peer));
        return ranks_[step.peer].flags[self.round % kFlagDepth] >=
               std::pair<int, int>(self.round, step.number);
      case Action::await_send: return has_completed(wire(rank, step.peer).sender);
      case Action::await_recv: return has_completed(wire(step.peer, rank).receiver);
      case Action::post: self.flags[self.round % kFlagDepth] = {self.round, step.number}; break;
      case Action::release: self.released = self.round; break;
      case Action::send: extend(wire(rank, step.peer).sender, rank, step); break;
      case Action::recv: extend(wire(step.peer, rank).receiver, rank, step); break;
      default: move(rank, step);
    }
    return true;
  }

  int lap_of(int rank) const { return ranks_[rank].round / depth_ % 2; }

  int length_of(int rank, const Step& step) const {
    const Place extent = step.extent;
    const auto [owner, block] =
        extent.space == Space::in ? std::pair<int, int>(rank, extent.block) : source_of(rank, extent.block);
    return length_of(owner, block, extent.piece);
  }

  void extend(Wire::End& end, int rank, const Step& step) {
    const Plan& plan = *ranks_[rank].plan;
    const bool sends = step.action == Action::send;
    for (const Place place : sends ? plan.sources(step, lap_of(rank)) : plan.destinations(step, lap_of(rank)))
      end.unfinished.push_back({&at(rank, place), length_of(rank, step), step.partial});
    if (step.number != 0) return;
    if (!sends)
      for (const Span span : end.unfinished) *span.memory = {};
    end.started.push_back(std::exchange(end.unfinished, {}));
  }

  void move(int rank, const Step& step) {
    const Plan& plan = *ranks_[rank].plan;
    const int length = length_of(rank, step);
    const auto sources = plan.sources(step, lap_of(rank));
    Block result;
    if (step.action == Action::copy) {
      result = as(at(rank, sources.front()), length, step.partial);
    } else {
      std::vector<Block> terms;
      for (int index = 0; index < step.sources; ++index) {
        const int summand = step.whole ? index : plan.summands_of(step)[index];
        const Block term = as(at(rank, sources[index]), length, summand == kPartialSum);
        terms.push_back(summand == kPartialSum ? term : widen(term, summand));
      }
      result = add(std::move(terms));
      if (step.whole || !step.partial) result = finish(result);
    }
    for (const Place destination : plan.destinations(step, lap_of(rank))) at(rank, destination) = result;
  }

  const Topology& topology_;
  const Outline& outline_;
  Collective kind_;
  int size_;
  int depth_;
  bool buffers_;
  std::vector<Rank> ranks_;
  std::vector<Wire> wires_;
};

}  // namespace

bool runs_correctly(std::span<const Plan> plans, const Topology& topology, std::span<const Plan> in_place,
                    std::uint64_t seed) try {
  std::mt19937_64 random(seed);
  std::vector<Rank> ranks(plans.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    // None, all, or some.
    ranks[rank].in_place = !in_place.empty() && (seed % 3 == 2 ? random() % 2 : seed % 3) == 1;
    ranks[rank].plan = &(ranks[rank].in_place ? in_place : plans)[rank];
  }
  Machine machine(std::move(ranks), topology, seed % 4 >= 2);
  const int actors = machine.actors();
  for (bool moved = true; moved;) {
    // Bursts of every length, from single steps to as far as a rank can get.
    const std::uint64_t burst = std::uint64_t{1} << (seed % 2 == 0 ? random() % 3 : random() % 13);
    const int first = static_cast<int>(random() % actors);
    moved = false;
    for (int offset = 0; offset < actors && !moved; ++offset)
      for (std::uint64_t step = 0; step < burst && machine.advance((first + offset) % actors); ++step)
        moved = true;
  }
  return machine.all_finished();
} catch (const std::out_of_range&) {
  return false;
}

}  // namespace tutti::test
