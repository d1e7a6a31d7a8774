// Every collective that moves data, with ranks that describe the same numbers by different datatypes.
#include <array>
#include <functional>
#include <numeric>

#include "program.hpp"

#ifdef LARGE_COUNTS
using Counts = std::vector<MPI_Count>;
using Places = std::vector<MPI_Aint>;
#else
using Counts = std::vector<int>;
using Places = Counts;
#endif

namespace {

constexpr int kGap = -1;
constexpr int kMargin = 8;

// A datatype for a pair of ints, and where in memory its two lie, counted in ints.
struct Layout {
  MPI_Datatype type;
  int per_pair;
  int extent;
  std::array<int, 2> places;
};

Layout indexed(int first, int second, int extent) {
  const std::array places{first, second};
  MPI_Datatype inner = MPI_DATATYPE_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(2, 1, places.data(), MPI_INT, &inner);
  MPI_Type_create_resized(inner, std::min({first, second, 0}) * MPI_Aint{sizeof(int)},
                          extent * MPI_Aint{sizeof(int)}, &type);
  MPI_Type_commit(&type);
  return {type, 1, extent, places};
}

Layout wrapped(Layout layout) {
  MPI_Type_contiguous(layout.per_pair, layout.type, &layout.type);
  MPI_Type_commit(&layout.type);
  layout.per_pair = 1;
  return layout;
}

std::vector<Layout> make_layouts() {
  const Layout plain{MPI_INT, 2, 2, {0, 1}};
  return {plain,           indexed(1, 0, 2),  indexed(0, 2, 5), plain,
          wrapped(plain),  indexed(-1, 3, 6), indexed(0, 1, 2), wrapped(indexed(1, 0, 2)),
          indexed(1, 2, 2)};
}

int number(int sender, int receiver, int index) { return (sender * 11 + receiver) * 1'000'003 + index; }

// One buffer of a call, with a block of so many pairs for each peer.
class Blocks {
 public:
  // Uneven blocks lie in reverse order, with gaps, and on both sides of the address.
  Blocks(const Layout& layout, std::vector<int> pairs, bool is_uneven)
      : layout_(layout), pairs_(std::move(pairs)) {
    const int blocks = static_cast<int>(pairs_.size());
    firsts_.resize(blocks);
    int next = 0;
    for (int step = 0; step < blocks; ++step) {
      const int block = is_uneven ? blocks - 1 - step : step;
      firsts_[block] = next;
      next += pairs_[block] + (is_uneven ? 3 : 0);
    }
    origin_ = is_uneven ? next / 2 : 0;
    memory_.assign(next * layout.extent + 2 * kMargin, kGap);
    expected_ = memory_;
    for (int block = 0; block < blocks; ++block) {
      counts.push_back(pairs_[block] * layout.per_pair);
      places.push_back((firsts_[block] - origin_) * layout.per_pair);
      byte_places.push_back((firsts_[block] - origin_) * layout.extent * static_cast<int>(sizeof(int)));
    }
    types.assign(blocks, layout.type);
  }

  int* data() { return &memory_[kMargin + origin_ * layout_.extent]; }
  void holds(int block, int sender, int receiver) {
    write(memory_, block, sender, receiver);
    gets(block, sender, receiver);
  }
  void gets(int block, int sender, int receiver) { write(expected_, block, sender, receiver); }
  bool is_right() const { return memory_ == expected_; }

  Counts counts;
  Places places;
  Places byte_places;
  std::vector<MPI_Datatype> types;

 private:
  void write(std::vector<int>& memory, int block, int sender, int receiver) const {
    for (int index = 0; index < 2 * pairs_[block]; ++index)
      memory[kMargin + (firsts_[block] + index / 2) * layout_.extent + layout_.places[index % 2]] =
          number(sender, receiver, index);
  }

  Layout layout_;
  std::vector<int> pairs_;
  std::vector<int> firsts_;
  int origin_ = 0;
  std::vector<int> memory_;
  std::vector<int> expected_;
};

struct Case {
  // Symmetric, as an all-to-all in place needs. Some uneven blocks are empty.
  int pairs_between(int one, int other) const {
    return is_uneven ? pairs * ((one + other + root) % 3) : pairs;
  }
  Blocks one(const Layout& layout, int peer) const { return {layout, {pairs_between(rank, peer)}, false}; }
  Blocks all(const Layout& layout, int viewer) const {
    std::vector<int> lengths(size);
    for (int peer = 0; peer < size; ++peer) lengths[peer] = pairs_between(viewer, peer);
    return {layout, lengths, is_uneven};
  }
  void check(const char* name, const Blocks& sent, const Blocks& received) const {
    expect(sent.is_right() && received.is_right(),
           std::string(name) + " of " + std::to_string(pairs) + " pairs");
  }

  MPI_Comm comm;
  int rank;
  int size;
  int root;
  int pairs;
  bool is_uneven;
  bool in_place;
  const Layout& in;
  const Layout& out;
};

// What means nothing on a rank is as wrong as it can be.
#define UNUSED -7, MPI_DATATYPE_NULL

void bcast(const Case& c) {
  Blocks data(c.in, {c.pairs}, false);
  c.rank == c.root ? data.holds(0, c.root, 0) : data.gets(0, c.root, 0);
  CALL(Bcast)(data.data(), data.counts[0], c.in.type, c.root, c.comm);
  c.check("bcast", data, data);
}

void gather(const Case& c, bool to_all) {
  const bool receives = to_all || c.rank == c.root;
  const bool in_place = c.in_place && receives;
  Blocks own = c.one(c.in, c.root);
  Blocks all = c.all(c.out, c.root);
  own.holds(0, c.rank, 0);
  if (in_place) all.holds(c.rank, c.rank, 0);
  for (int peer = 0; receives && peer < c.size; ++peer) all.gets(peer, peer, 0);
  const auto call = [&](const void* from, auto count, MPI_Datatype type) {
    if (to_all && c.is_uneven)
      return CALL(Allgatherv)(from, count, type, all.data(), all.counts.data(), all.places.data(), c.out.type,
                              c.comm);
    if (to_all) return CALL(Allgather)(from, count, type, all.data(), all.counts[0], c.out.type, c.comm);
    if (!receives && c.is_uneven)
      return CALL(Gatherv)(from, count, type, nullptr, nullptr, nullptr, MPI_DATATYPE_NULL, c.root, c.comm);
    if (!receives) return CALL(Gather)(from, count, type, nullptr, UNUSED, c.root, c.comm);
    if (!c.is_uneven)
      return CALL(Gather)(from, count, type, all.data(), all.counts[0], c.out.type, c.root, c.comm);
    return CALL(Gatherv)(from, count, type, all.data(), all.counts.data(), all.places.data(), c.out.type,
                         c.root, c.comm);
  };
  in_place ? call(MPI_IN_PLACE, UNUSED) : call(own.data(), own.counts[0], c.in.type);
  c.check(to_all ? "allgather" : "gather", own, all);
}

void scatter(const Case& c) {
  const bool sends = c.rank == c.root;
  const bool in_place = c.in_place && sends;
  Blocks all = c.all(c.in, c.root);
  Blocks own = c.one(c.out, c.root);
  for (int peer = 0; peer < c.size; ++peer) all.holds(peer, c.root, peer);
  if (!in_place) own.gets(0, c.root, c.rank);
  const auto call = [&](void* to, auto count, MPI_Datatype type) {
    if (!sends && c.is_uneven)
      return CALL(Scatterv)(nullptr, nullptr, nullptr, MPI_DATATYPE_NULL, to, count, type, c.root, c.comm);
    if (!sends) return CALL(Scatter)(nullptr, UNUSED, to, count, type, c.root, c.comm);
    if (!c.is_uneven)
      return CALL(Scatter)(all.data(), all.counts[0], c.in.type, to, count, type, c.root, c.comm);
    return CALL(Scatterv)(all.data(), all.counts.data(), all.places.data(), c.in.type, to, count, type,
                          c.root, c.comm);
  };
  in_place ? call(MPI_IN_PLACE, UNUSED) : call(own.data(), own.counts[0], c.out.type);
  c.check("scatter", all, own);
}

void alltoall(const Case& c, bool has_types) {
  Blocks from = c.all(c.in, c.rank);
  Blocks to = c.all(c.out, c.rank);
  for (int peer = 0; peer < c.size; ++peer) {
    (c.in_place ? to : from).holds(peer, c.rank, peer);
    to.gets(peer, peer, c.rank);
  }
  const auto unless_in_place = [&](auto& array) { return c.in_place ? nullptr : array.data(); };
  const void* const in = c.in_place ? MPI_IN_PLACE : from.data();
  MPI_Datatype in_type = c.in_place ? MPI_DATATYPE_NULL : c.in.type;
  if (has_types) CALL(Alltoallw)
  (in, unless_in_place(from.counts), unless_in_place(from.byte_places), unless_in_place(from.types),
   to.data(), to.counts.data(), to.byte_places.data(), to.types.data(), c.comm);
  else if (c.is_uneven)
      CALL(Alltoallv)(in, unless_in_place(from.counts), unless_in_place(from.places), in_type, to.data(),
                      to.counts.data(), to.places.data(), c.out.type, c.comm);
  else CALL(Alltoall)(in, c.in_place ? -7 : from.counts[0], in_type, to.data(), to.counts[0], c.out.type,
                      c.comm);
  c.check("alltoall", from, to);
}

void from_absolute_addresses(MPI_Comm comm) {
  const bool is_root = rank_in(comm) == 0;
  std::vector<double> reals(301, is_root ? 0.5 : 0);
  int whole = is_root ? 17 : 0;
  const std::array lengths{1, static_cast<int>(reals.size())};
  const std::array<MPI_Datatype, 2> types{MPI_INT, MPI_DOUBLE};
  std::array<MPI_Aint, 2> addresses{};
  MPI_Get_address(&whole, addresses.data());
  MPI_Get_address(reals.data(), &addresses[1]);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, lengths.data(), addresses.data(), types.data(), &type);
  MPI_Type_commit(&type);
  CALL(Bcast)(MPI_BOTTOM, 1, type, 0, comm);
  expect(whole == 17 && reals == std::vector(reals.size(), 0.5), "MPI_BOTTOM");
}

// MPI forbids these overlaps, but programs have them.
void overlapping(MPI_Comm comm) {
  const int rank = rank_in(comm);
  std::vector<int> numbers(size_of(comm), 5 * rank + 1);
  std::vector<int> expected(numbers.size());
  for (int peer = 0; peer < size_of(comm); ++peer) expected[peer] = 5 * peer + 1;
  CALL(Allgather)(numbers.data(), 1, MPI_INT, numbers.data(), 1, MPI_INT, comm);
  expect(numbers == expected, "overlapping buffers");
}

void run_all(MPI_Comm comm, const std::vector<Layout>& layouts) {
  const int rank = rank_in(comm);
  const int size = size_of(comm);
  std::size_t turn = 0;
  for (const int pairs : {0, 1, 7, 1501, 70'001})
    for (int repeat = 0; repeat < (pairs < 10'000 ? 36 : 8); ++repeat, ++turn) {
      // In some turns all ranks have plain ints.
      const auto layout = [&](int side) -> const Layout& {
        return layouts[repeat < 4 ? 0 : (turn / 4 + 2 * rank + side) % layouts.size()];
      };
      const Case c{
          comm,           rank,      size,     static_cast<int>(turn / 4 % size), pairs, repeat % 2 == 1,
          repeat % 4 > 1, layout(0), layout(4)};
      bcast(c);
      gather(c, false);
      gather(c, true);
      scatter(c);
      alltoall(c, false);
      alltoall(c, true);
      MPI_Barrier(comm);
    }
  from_absolute_addresses(comm);
  overlapping(comm);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const std::vector<Layout> layouts = make_layouts();
  const int rank = rank_in(MPI_COMM_WORLD);
  run_all(MPI_COMM_WORLD, layouts);
  if (MPI_Comm others =
          split(MPI_COMM_WORLD, rank == 1 && size_of(MPI_COMM_WORLD) > 2 ? MPI_UNDEFINED : 0, -rank);
      others != MPI_COMM_NULL)
    run_all(others, layouts);
  return MPI_Finalize();
}
