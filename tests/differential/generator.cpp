// Every rank issues its calls in the order of the steps, and waits only for earlier ones, so no program
// deadlocks.
#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "program.hpp"

namespace differential {
namespace {

enum class Root : std::uint8_t { none, sends, receives };
// What the length of a block depends on.
enum class Lengths : std::uint8_t { nothing, sender, receiver, pair };

struct Shape {
  // Whether the buffer has a block for each peer, or is one block for all.
  bool in_has_blocks;
  bool out_has_blocks;
  Root root = Root::none;
  Lengths lengths = Lengths::nothing;
};

// By Kind.
constexpr auto kShapes = std::to_array<Shape>({
    {false, false},
    {false, false, Root::receives},
    {true, false},
    {true, false, Root::none, Lengths::receiver},
    {false, false, Root::sends},
    {false, true},
    {false, true, Root::none, Lengths::sender},
    {false, true, Root::receives},
    {false, true, Root::receives, Lengths::sender},
    {true, false, Root::sends},
    {true, false, Root::sends, Lengths::receiver},
    {true, true},
    {true, true, Root::none, Lengths::pair},
    {true, true, Root::none, Lengths::pair},
});

constexpr std::size_t kLongestGap = 3;
constexpr int kMostRanks = 7;

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) { program_.seed = seed; }

  Program generate() {
    choose_job();
    // Long messages take the model's time.
    const int rounds = program_.slot_bytes > 100'000 ? 2 : 6;
    while (std::ssize(program_.rounds) < rounds) {
      program_.rounds.push_back({static_cast<tutti_type>(below(kTypeCount)), {}});
      for (int left = 4 + below(12); left > 0; --left) add_steps();
      if (live_.size() > 1 && one_in(4)) add_destroy();
    }
    // Otherwise they end when all work is done.
    if (!one_in(3))
      while (!live_.empty()) add_destroy();
    return std::move(program_);
  }

 private:
  // The standard's distributions differ between libraries, and a seed must mean one program.
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int times) { return below(times) == 0; }
  std::vector<int> permutation(std::size_t size) {
    std::vector<int> order(size);
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t left = size; left > 1; --left) std::swap(order[left - 1], order[below(left)]);
    return order;
  }
  // Each magnitude is as likely as any other.
  std::size_t length(std::size_t most) {
    return one_in(16)
               ? 0
               : 1 + below(std::max<std::size_t>(most >> (one_in(3) ? 0 : below(std::bit_width(most))), 1));
  }

  void choose_job() {
    const int ranks = one_in(20) ? 1 : 2 + below(kMostRanks - 1);
    const int hosts = one_in(2) ? 1 : 2 + below(3);
    while (program_.ranks() < ranks) program_.hosts.push_back(below(hosts));
    program_.forces_tcp = one_in(4);
    program_.slot_bytes = one_in(12) ? 700'008 : one_in(3) ? 70'008 : 4'008;
    std::ranges::sort(program_.comms.emplace_back(permutation(ranks)));
    for (int left = below(3); left > 0; --left)
      program_.comms.emplace_back(permutation(ranks)).resize(1 + below(ranks) / 2 + below(ranks + 1) / 2);
    live_ = permutation(program_.comms.size());
  }

  const std::vector<int>& members() const { return program_.comms[comm_]; }
  std::vector<Step>& steps() { return program_.rounds.back().steps; }
  std::size_t capacity() const { return program_.slot_bytes / size_of(type_); }

  Call call_of(Kind kind, int member, int peer = 0) {
    Call call{.kind = kind, .comm = comm_, .rank = members()[member], .type = type_, .peer = peer};
    call.stream = one_in(4) ? kBlocking : below(kStreams);
    call.delay_microseconds = one_in(8) ? below(3000) : 0;
    call.joins_group = one_in(3);
    call.uses_events = !one_in(3);
    return call;
  }

  unsigned slot_at(std::size_t start) const { return 1U << start / program_.slot_bytes; }
  std::size_t start_in(int slot, std::size_t elements) {
    return slot * program_.slot_bytes +
           length(capacity() - elements + 1) % (capacity() - elements + 1) * size_of(type_);
  }
  void place(Buffer& buffer, unsigned& slots, int slot, std::size_t elements) {
    buffer.start = start_in(slot, elements);
    slots |= slot_at(*buffer.start);
  }

  // Returns how many elements it spans.
  std::size_t lay_out(Buffer& buffer, bool has_blocks, bool may_have_gaps) {
    buffer.offsets.resize(buffer.counts.size());
    if (!has_blocks) return std::ranges::max(buffer.counts);
    buffer.is_packed = !may_have_gaps || one_in(3);
    std::vector<int> order = permutation(buffer.counts.size());
    if (buffer.is_packed) std::ranges::sort(order);
    std::size_t end = 0;
    for (const int peer : order) {
      buffer.offsets[peer] = end + (buffer.is_packed ? 0 : below(kLongestGap + 1));
      end = buffer.offsets[peer] + buffer.counts[peer];
    }
    return end;
  }

  void place_buffers(Call& call, int member, const Shape& shape) {
    const bool may_have_gaps = shape.lengths != Lengths::nothing && call.kind != Kind::all_to_all_matrix;
    const std::size_t in = lay_out(call.in, shape.in_has_blocks, may_have_gaps);
    const std::size_t out = lay_out(call.out, shape.out_has_blocks, may_have_gaps);
    const bool has_in = shape.root != Root::sends || member == call.peer;
    const bool has_out = shape.root != Root::receives || member == call.peer;
    const std::vector<int> slots = permutation(kSlots);
    if (!has_in || !has_out || !one_in(3)) {
      if (has_in || one_in(2)) place(call.in, call.reads, slots[0], in);
      if (has_out || one_in(2)) place(call.out, call.writes, slots[1], out);
      return;
    }
    place(call.in, call.reads, slots[0], std::max(in, out));
    call.writes = call.reads;
    call.out.start = call.in.start;
    if (shape.in_has_blocks && !shape.out_has_blocks)
      *call.out.start += call.in.offsets[member] * size_of(type_);
    if (!shape.in_has_blocks && shape.out_has_blocks)
      *call.in.start += call.out.offsets[member] * size_of(type_);
  }

  // How many elements go from each rank to each.
  std::vector<std::size_t> choose_matrix(const Shape& shape, int root) {
    const int ranks = static_cast<int>(members().size());
    const std::size_t most =
        shape.in_has_blocks || shape.out_has_blocks ? capacity() / ranks - kLongestGap : capacity();
    std::vector<std::size_t> lengths(ranks * ranks);
    for (std::size_t& count : lengths) count = length(most);
    std::vector<std::size_t> matrix;
    for (int from = 0; from < ranks; ++from)
      for (int to = 0; to < ranks; ++to) {
        const std::array index{0, from, to, from * ranks + to};
        const bool moves = shape.root == Root::none || root == (shape.root == Root::sends ? from : to);
        matrix.push_back(moves ? lengths[index[static_cast<std::size_t>(shape.lengths)]] : 0);
      }
    return matrix;
  }

  void add_collective(Kind kind) {
    const int ranks = static_cast<int>(members().size());
    const Shape& shape = kShapes[static_cast<std::size_t>(kind)];
    const int root = below(ranks);
    const std::vector<std::size_t> matrix = choose_matrix(shape, root);
    const bool has_factors = reduces(kind) && one_in(8);
    const auto op = has_factors
                        ? TUTTI_SUM
                        : static_cast<tutti_op>(below(is_integer(type_) ? TUTTI_XOR + 1 : TUTTI_AVG + 1));
    Step step;
    for (int member = 0; member < ranks; ++member) {
      Call& call = step.emplace_back(call_of(kind, member, root));
      for (int peer = 0; peer < ranks; ++peer) {
        call.in.counts.push_back(matrix[member * ranks + peer]);
        call.out.counts.push_back(matrix[peer * ranks + member]);
      }
      call.count = shape.root == Root::sends ? call.out.counts[root] : call.in.counts[root];
      call.matrix = matrix;
      call.op = op;
      if (has_factors)
        fill(std::as_writable_bytes(std::span(&call.factor.emplace(), 1)).first(size_of(type_)), type_,
             random_());
      place_buffers(call, member, shape);
    }
    steps().push_back(std::move(step));
  }

  void add_on_all(Kind kind) {
    Step& step = steps().emplace_back();
    for (int member = 0; member < std::ssize(members()); ++member) step.push_back(call_of(kind, member));
  }

  void add_destroy() {
    comm_ = live_.back();
    live_.pop_back();
    add_on_all(Kind::destroy);
  }

  void add_message(int from, int to) {
    Call send = call_of(Kind::send, from, to);
    Call recv = call_of(Kind::recv, to, from);
    // With a tag of its own, it has only one message to match.
    recv.from_any_source = one_in(5);
    send.tag = recv.tag = recv.from_any_source ? ++last_tag_ : below(2);
    send.count = recv.count = length(capacity());
    const std::vector<int> slots = permutation(kSlots);
    place(send.in, send.reads, slots[0], send.count);
    place(recv.out, recv.writes, slots[1], recv.count);
    steps().push_back({send, recv});
  }

  Call& add_alone(Kind kind, int member, int peer, int tag) {
    Call& call = steps().emplace_back().emplace_back(call_of(kind, member, peer));
    call.tag = tag;
    return call;
  }

  // The target lends a slot with one signal, and gets it back with another. Nothing but the order of the
  // origin's calls puts the second signal after the puts and gets, whichever streams they are on.
  void add_window_access(int origin, int target) {
    const int slot = kFirstWindowSlot + below(kSlots - kFirstWindowSlot);
    const unsigned leave = 1U << (kSlots + members()[target]);
    const int lent = below(2);
    const int returned = one_in(2) ? below(2) : TUTTI_SIGNALS - 1;
    add_alone(Kind::signal, target, origin, lent).writes = 1U << slot;
    add_alone(Kind::wait_signal, origin, target, lent).writes = leave;
    const bool ends_with_put = one_in(3);
    for (int left = 1 + below(3); left > 0; --left) {
      const Kind kind = left == 1 && ends_with_put ? Kind::put_signal : one_in(3) ? Kind::get : Kind::put;
      Call& call = add_alone(kind, origin, target, returned);
      call.count = length(capacity());
      call.remote_start = start_in(slot, call.count);
      call.reads = leave;
      kind == Kind::get ? place(call.out, call.writes, below(kSlots), call.count)
                        : place(call.in, call.reads, below(kSlots), call.count);
    }
    if (!ends_with_put) add_alone(Kind::signal, origin, target, returned);
    add_alone(Kind::wait_signal, target, origin, returned).writes = 1U << slot;
  }

  void add_fill(int member) {
    Call& call = add_alone(Kind::fill, member, 0, below(INT32_MAX));
    call.count = capacity();
    place(call.out, call.writes, below(kSlots), call.count);
  }

  void add_steps() {
    comm_ = live_[below(live_.size())];
    type_ = one_in(5) ? static_cast<tutti_type>(below(kTypeCount)) : program_.rounds.back().type;
    const std::vector<int> pair = permutation(members().size());
    const int choice = below(20);
    if (choice < 3) return add_collective(static_cast<Kind>(below(4)));
    if (choice < 11) return add_collective(static_cast<Kind>(below(kShapes.size())));
    if (choice < 12) return add_on_all(Kind::barrier);
    if (choice < 14) return add_fill(pair.front());
    if (choice < 17 && pair.size() > 1) return add_window_access(pair.front(), pair.back());
    const int to = pair[below(pair.size())];
    for (int left = 1 + below(3); left > 0; --left) add_message(pair.front(), to);
  }

  std::mt19937_64 random_;
  Program program_;
  // The communicators that are not destroyed yet.
  std::vector<int> live_;
  // Of the steps that are being added.
  int comm_ = 0;
  tutti_type type_ = TUTTI_U8;
  int last_tag_ = 100;
};

}  // namespace

Program generate(std::uint64_t seed) { return Generator(seed).generate(); }

}  // namespace differential
