// Every collective that combines, beside sums that each rank works out by itself in the documented order.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>
#include <span>

#include "program.hpp"

#ifdef LARGE_COUNTS
using Count = MPI_Count;
#else
using Count = int;
#endif

namespace {

struct Group {
  explicit Group(MPI_Comm its) : comm(its), rank(rank_in(its)), size(size_of(its)) {
    const char* const label = std::getenv("TUTTI_HOST");
    const char own = label != nullptr ? *label : ' ';
    std::string labels(size, ' ');
    PMPI_Allgather(&own, 1, MPI_CHAR, labels.data(), 1, MPI_CHAR, comm);
    std::map<std::size_t, std::vector<int>> by_first_rank;
    for (int peer = 0; peer < size; ++peer) by_first_rank[labels.find(labels[peer])].push_back(peer);
    for (const auto& [first, ranks] : by_first_rank) hosts.push_back(ranks);
  }

  MPI_Comm comm;
  int rank;
  int size;
  std::vector<std::vector<int>> hosts;
};

// Real ones differ widely in size, so that the order of a sum shows in its bits.
template <class T>
T operand(int rank, int index) {
  const std::uint64_t bits = (rank * 1'000'003 + index + std::uint64_t{1}) * 0x9e3779b97f4a7c15 >> 7;
  if constexpr (std::is_same_v<T, bool>)
    return bits % 3 != 0;
  else if constexpr (std::is_integral_v<T>)
    return bits % 5 == 0 ? 0 : static_cast<T>(bits * bits);
  else if constexpr (std::is_floating_point_v<T>)
    return static_cast<T>(
        std::ldexp(static_cast<double>(bits % 999'983) / 7 - 7e4, static_cast<int>(bits % 11) - 20));
  else
    return {operand<typename T::value_type>(rank, 2 * index),
            operand<typename T::value_type>(rank, 2 * index + 1)};
}

template <class T>
class Reductions {
 public:
  using Combine = std::function<T(T, T)>;

  Reductions(const Group& group, MPI_Datatype type, MPI_Op op, Combine combine)
      : g_(group), type_(type), op_(op), combine_(std::move(combine)) {}

  void all_reduce(int count, bool in_place = false, int shift = 0) const {
    run(
        "allreduce", count, count, in_place, shift, [&](int index) { return total(index); },
        [&](const void* in, void* out) {
          CALL(Allreduce)
          (in, out, count, type_, op_, g_.comm);
        });
  }

  void all_forms(int count, bool in_place, int shift) const {
    all_reduce(count, in_place, shift);
    const int root = count % g_.size;
    const bool is_root = g_.rank == root;
    run(
        "reduce", count, is_root ? count : 0, in_place && is_root, shift,
        [&](int index) { return total(index); },
        [&](const void* in, void* out) {
          CALL(Reduce)(in, is_root ? out : nullptr, count, type_, op_, root, g_.comm);
        });
    if (op_ != MPI_LXOR) scans(count, in_place, shift);
    run(
        "reduce_scatter_block", count * g_.size, count, in_place, shift,
        [&](int index) { return total(g_.rank * count + index); },
        [&](const void* in, void* out) {
          CALL(Reduce_scatter_block)
          (in, out, count, type_, op_, g_.comm);
        });
    std::vector<Count> counts(g_.size);
    for (int peer = 0; peer < g_.size; ++peer) counts[peer] = (peer + count) % 3 * count;
    const auto before = [&](int rank) { return std::accumulate(counts.begin(), counts.begin() + rank, 0); };
    run(
        "reduce_scatter", before(g_.size), counts[g_.rank], in_place, shift,
        [&, first = before(g_.rank)](int index) { return total(first + index); },
        [&](const void* in, void* out) {
          CALL(Reduce_scatter)(in, out, counts.data(), type_, op_, g_.comm);
        });
  }

 private:
  void scans(int count, bool in_place, int shift) const {
    run(
        "scan", count, count, in_place, shift, [&](int index) { return prefix(g_.rank + 1, index); },
        [&](const void* in, void* out) {
          CALL(Scan)
          (in, out, count, type_, op_, g_.comm);
        });
    run(
        "exscan", count, g_.rank == 0 ? 0 : count, in_place, shift,
        [&](int index) { return prefix(g_.rank, index); },
        [&](const void* in, void* out) {
          CALL(Exscan)
          (in, out, count, type_, op_, g_.comm);
        });
  }

  template <class Leaf>
  T tree(std::size_t first, std::size_t count, const Leaf& leaf) const {
    if (count == 1) return leaf(first);
    const std::size_t left = std::bit_floor(count - 1);
    return combine_(tree(first, left, leaf), tree(first + left, count - left, leaf));
  }

  T total(int index) const {
    return tree(0, g_.hosts.size(), [&](std::size_t host) {
      return tree(0, g_.hosts[host].size(),
                  [&](std::size_t at) { return operand<T>(g_.hosts[host][at], index); });
    });
  }

  T prefix(int ranks, int index) const {
    T sum = operand<T>(0, index);
    for (int rank = 1; rank < ranks; ++rank) sum = combine_(sum, operand<T>(rank, index));
    return sum;
  }

  // The buffers of the last rank are misaligned by `shift`.
  void run(const std::string& name, int inputs, int outputs, bool in_place, int shift,
           const std::function<T(int)>& expected, const std::function<void(const void*, void*)>& call) const {
    if (g_.rank != g_.size - 1) shift = 0;
    std::vector<char> in(shift + (inputs + 1) * sizeof(T), 'x');
    std::vector<char> out(in.size(), 'x');
    const auto store = [&](std::vector<char>& memory, int index, T value) {
      std::memcpy(&memory[shift + index * sizeof(T)], &value, sizeof value);
    };
    for (int index = 0; index < inputs; ++index)
      store(in_place ? out : in, index, operand<T>(g_.rank, index));
    const std::vector<char> sent = in;
    std::vector<char> wanted = out;
    call(in_place ? MPI_IN_PLACE : &in[shift], &out[shift]);
    for (int index = 0; index < outputs; ++index) store(wanted, index, expected(index));
    expect(in == sent && out == wanted, name + " of " + std::to_string(inputs) + " " + typeid(T).name());
  }

  const Group& g_;
  MPI_Datatype type_;
  MPI_Op op_;
  Combine combine_;
};

template <class T>
void each_operator(const Group& group, MPI_Datatype type, bool has_logic = true) {
  const auto check = [&](MPI_Op op, auto combine) {
    Reductions<T>(group, type, op, [&](T a, T b) { return static_cast<T>(combine(a, b)); }).all_reduce(37);
  };
  // Integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (!std::is_same_v<T, bool>) check(MPI_SUM, std::plus<Wide>());
  if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
    check(MPI_PROD, std::multiplies<Wide>());
    check(MPI_MIN, std::ranges::min);
    check(MPI_MAX, std::ranges::max);
  }
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    check(MPI_BAND, std::bit_and());
    check(MPI_BOR, std::bit_or());
    check(MPI_BXOR, std::bit_xor());
  }
  if constexpr (std::is_integral_v<T>) {
    if (!has_logic) return;
    check(MPI_LAND, std::logical_and());
    check(MPI_LOR, std::logical_or());
    check(MPI_LXOR, std::not_equal_to<bool>());
  }
}

void each_type(const Group& group) {
  for (MPI_Datatype type : {MPI_SIGNED_CHAR, MPI_INT8_T}) each_operator<std::int8_t>(group, type);
  for (MPI_Datatype type : {MPI_SHORT, MPI_INT16_T}) each_operator<std::int16_t>(group, type);
  for (MPI_Datatype type : {MPI_INT, MPI_INT32_T}) each_operator<std::int32_t>(group, type);
  for (MPI_Datatype type : {MPI_LONG, MPI_LONG_LONG, MPI_INT64_T}) each_operator<std::int64_t>(group, type);
  for (MPI_Datatype type : {MPI_UNSIGNED_CHAR, MPI_UINT8_T}) each_operator<std::uint8_t>(group, type);
  for (MPI_Datatype type : {MPI_UNSIGNED_SHORT, MPI_UINT16_T}) each_operator<std::uint16_t>(group, type);
  for (MPI_Datatype type : {MPI_UNSIGNED, MPI_UINT32_T}) each_operator<std::uint32_t>(group, type);
  for (MPI_Datatype type : {MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T})
    each_operator<std::uint64_t>(group, type);
  for (MPI_Datatype type : {MPI_C_BOOL, MPI_CXX_BOOL}) each_operator<bool>(group, type);
  for (MPI_Datatype type : {MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER8})
    each_operator<std::int64_t>(group, type, false);
  for (MPI_Datatype type : {MPI_INTEGER, MPI_INTEGER4}) each_operator<std::int32_t>(group, type, false);
  each_operator<std::int16_t>(group, MPI_INTEGER2, false);
  each_operator<std::int8_t>(group, MPI_INTEGER1, false);
  for (MPI_Datatype type : {MPI_FLOAT, MPI_REAL, MPI_REAL4}) each_operator<float>(group, type);
  for (MPI_Datatype type : {MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8}) each_operator<double>(group, type);
  for (MPI_Datatype type : {MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8})
    each_operator<std::complex<float>>(group, type);
  for (MPI_Datatype type : {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16})
    each_operator<std::complex<double>>(group, type);
  Reductions<std::uint8_t>(group, MPI_BYTE, MPI_BXOR, std::bit_xor()).all_reduce(37);
}

void each_form(const Group& group) {
  for (const int count : {0, 1, 13, 4099, 70'001})
    for (const bool in_place : {false, true})
      for (const int shift : {0, 1}) {
        Reductions<float>(group, MPI_FLOAT, MPI_SUM, std::plus()).all_forms(count, in_place, shift);
        if (count > 10'000) break;
        Reductions<std::complex<double>>(group, MPI_C_DOUBLE_COMPLEX, MPI_SUM, std::plus())
            .all_forms(count, in_place, shift);
        Reductions<short>(group, MPI_SHORT, MPI_LXOR, std::not_equal_to<bool>())
            .all_forms(count, in_place, shift);
      }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int rank = rank_in(MPI_COMM_WORLD);
  if (argc > 1) {
    make_many_communicators();
    const Group unbacked(split(MPI_COMM_WORLD, 0, -rank));
    for (const int count : {1, 13, 70'001})
      Reductions<float>(unbacked, MPI_FLOAT, MPI_SUM, std::plus()).all_forms(count, count == 13, count % 2);
    Reductions<std::complex<double>>(unbacked, MPI_C_DOUBLE_COMPLEX, MPI_SUM, std::plus())
        .all_forms(4099, true, 0);
    return MPI_Finalize();
  }
  const Group world(MPI_COMM_WORLD);
  each_type(world);
  each_form(world);
  each_form(Group(split(MPI_COMM_WORLD, 0, -rank)));
  return MPI_Finalize();
}
