// The collectives that combine. MPI requires the same count, datatype and operator on all ranks.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "mpi/calls/ordered_reduction.hpp"
#include "mpi/calls/scratch.hpp"

namespace tutti::mpi {
namespace {

// So many elements each. In place, `in` is `out`.
struct Operands {
  const void* in;
  std::size_t in_count;
  void* out;
  std::size_t out_count;
};

bool is_usable(const void* buffer, std::size_t count) {
  return count == 0 || (buffer != nullptr && !library->is_in_place(buffer));
}

template <class Unsigned>
void make_truth_values(std::byte* numbers, std::size_t count) {
  for (Unsigned& number : std::span(reinterpret_cast<Unsigned*>(numbers), count))
    number = number != 0 ? 1 : 0;
}

[[gnu::noinline]] void run_on_copies(Arithmetic arithmetic, Operands operands,
                                     const std::function<tutti_status(const void*, void*)>& run) {
  const std::size_t in_bytes = arithmetic.bytes(operands.in_count);
  const std::size_t out_bytes = arithmetic.bytes(operands.out_count);
  Scratch scratch;
  std::byte* const in = scratch.allocate(in_bytes + out_bytes);
  std::copy_n(static_cast<const std::byte*>(operands.in), in_bytes, in);
  constexpr std::array kBySize{make_truth_values<std::uint8_t>, make_truth_values<std::uint16_t>,
                               make_truth_values<std::uint32_t>, make_truth_values<std::uint64_t>};
  if (arithmetic.op.is_logical) kBySize[std::countr_zero(arithmetic.type.size)](in, operands.in_count);
  check(run(in, out_bytes != 0 ? in + in_bytes : nullptr));
  std::copy_n(in + in_bytes, out_bytes, static_cast<std::byte*>(operands.out));
}

// `run` makes Tutti's call. That refuses misaligned or overlapping buffers without effect, and then gets
// copies.
template <class Run>
void run_on(const Arithmetic& arithmetic, const Operands& operands, Run run) {
  const tutti_status status =
      arithmetic.op.is_logical ? TUTTI_INVALID_ARGUMENT : run(operands.in, operands.out);
  if (status == TUTTI_INVALID_ARGUMENT) [[unlikely]]
    return run_on_copies(arithmetic, operands, std::ref(run));
  check(status);
}

// Whether MPI's own order could give other bits. Two numbers have one sum.
bool depends_on_order(const Arithmetic& arithmetic, int ranks) {
  const TypeClass type_class = arithmetic.type.type_class;
  return (type_class == TypeClass::real || type_class == TypeClass::complex) &&
         (ranks > 2 || arithmetic.op.op == TUTTI_MIN || arithmetic.op.op == TUTTI_MAX);
}

// `backed` makes the call on Tutti, and `unbacked` gets the same bits without.
template <class Backed, class Unbacked>
Outcome reduce_by(const Call& call, Handle type, Handle op, const Operands& operands, Backed backed,
                  Unbacked unbacked) {
  const BasicOperator* const basic_op = predefined().find_operator(op);
  const BasicType* basic_type = predefined().find_type(type);
  if (basic_op == nullptr) return Outcome::other_operator;
  if (basic_type == nullptr) basic_type = original_of(type);
  if (basic_type == nullptr || !basic_op->applies_to(basic_type->type_class)) return Outcome::other_datatype;
  if (!is_usable(operands.in, operands.in_count) || !is_usable(operands.out, operands.out_count))
    return Outcome::invalid;
  const Arithmetic arithmetic{*basic_type, *basic_op};
  if (call.is_backed(arithmetic.bytes(operands.in_count))) [[likely]] {
    run_on(arithmetic, operands, [&](const void* in, void* out) { return backed(arithmetic, in, out); });
    return Outcome::taken;
  }
  if (!depends_on_order(arithmetic, call.size())) return Outcome::little_used;
  unbacked(arithmetic);
  return Outcome::ordered_over_mpi;
}

const void* input_of(const void* in, const void* out) { return library->is_in_place(in) ? out : in; }

template <class N>
Outcome allreduce(const Call& call, const void* in, void* out, N count, Handle type, Handle op) {
  if (count < 0) return Outcome::invalid;
  const Operands operands{input_of(in, out), static_cast<std::size_t>(count), out,
                          static_cast<std::size_t>(count)};
  return reduce_by(
      call, type, op, operands,
      [&](const Arithmetic& how, const void* from, void* to) {
        return tutti_all_reduce(call.tutti(), from, to, how.numbers(count), how.type.number, how.op.op);
      },
      [&](const Arithmetic& how) { reduce_in_order(call, how, operands.in, out, count, Result::on_all); });
}

template <class N>
Outcome reduce(const Call& call, const void* in, void* out, N count, Handle type, Handle op, int root) {
  if (count < 0 || !call.has_rank(root)) return Outcome::invalid;
  const auto length = static_cast<std::size_t>(count);
  const Operands operands = call.rank() == root ? Operands{input_of(in, out), length, out, length}
                                                : Operands{in, length, nullptr, 0};
  return reduce_by(
      call, type, op, operands,
      [&](const Arithmetic& how, const void* from, void* to) {
        return tutti_reduce(call.tutti(), from, to, how.numbers(count), how.type.number, how.op.op, root);
      },
      [&](const Arithmetic& how) {
        reduce_in_order(call, how, operands.in, operands.out, count, Result::on_root, root);
      });
}

template <class N, Result kResult>
Outcome any_scan(const Call& call, const void* in, void* out, N count, Handle type, Handle op) {
  if (count < 0) return Outcome::invalid;
  // The first result is an operand as it is, and not a truth value.
  if (const BasicOperator* const basic = predefined().find_operator(op);
      basic != nullptr && basic->is_logical)
    return Outcome::other_datatype;
  const auto length = static_cast<std::size_t>(count);
  const bool has_result = kResult == Result::prefix || call.rank() != 0;
  const Operands operands{input_of(in, out), length, has_result ? out : nullptr, has_result ? length : 0};
  const auto run = [&](const Arithmetic& how, const void* from, void* to) {
    reduce_in_order(call, how, from, to, count, kResult);
    return TUTTI_OK;
  };
  return reduce_by(call, type, op, operands, run,
                   [&](const Arithmetic& how) { run(how, operands.in, operands.out); });
}

// This rank's part is `count` elements from the `first` of `total`.
template <class Backed>
Outcome scatter_sums(const Call& call, const void* in, void* out, std::size_t first, std::size_t count,
                     std::size_t total, Handle type, Handle op, Backed backed) {
  const Operands operands{input_of(in, out), total, out, count};
  return reduce_by(
      call, type, op, operands,
      [&](const Arithmetic& how, const void* from, void* to) {
        if (from != to) return backed(how, from, to);
        // In place, MPI leaves the result at the start, and programs count on the rest being unchanged.
        Scratch scratch;
        std::byte* const result = scratch.allocate(how.bytes(count));
        const tutti_status status = backed(how, from, result);
        if (status == TUTTI_OK) std::copy_n(result, how.bytes(count), static_cast<std::byte*>(to));
        return status;
      },
      [&](const Arithmetic& how) {
        Scratch scratch;
        std::byte* const sums = scratch.allocate(how.bytes(total));
        reduce_in_order(call, how, operands.in, sums, total, Result::on_all);
        std::copy_n(sums + how.bytes(first), how.bytes(count), static_cast<std::byte*>(out));
      });
}

template <class N>
Outcome reduce_scatter_block(const Call& call, const void* in, void* out, N count, Handle type, Handle op) {
  if (count < 0) return Outcome::invalid;
  const auto length = static_cast<std::size_t>(count);
  return scatter_sums(call, in, out, call.rank() * length, length, call.size() * length, type, op,
                      [&](const Arithmetic& how, const void* from, void* to) {
                        return tutti_reduce_scatter(call.tutti(), from, to, how.numbers(count),
                                                    how.type.number, how.op.op);
                      });
}

template <class N>
Outcome reduce_scatter(const Call& call, const void* in, void* out, const N* counts, Handle type, Handle op) {
  if (counts == nullptr) return Outcome::invalid;
  const std::span all(counts, call.size());
  const auto [shortest, longest] = std::ranges::minmax(all);
  if (shortest == longest || shortest < 0) return reduce_scatter_block(call, in, out, shortest, type, op);
  const auto sum_before = [&](int rank) { return std::accumulate(counts, counts + rank, Count{0}); };
  return scatter_sums(call, in, out, sum_before(call.rank()), all[call.rank()], sum_before(call.size()), type,
                      op, [&](const Arithmetic& how, const void* from, void* to) {
                        std::vector<std::size_t>& numbers = call.backing().in.counts;
                        std::ranges::transform(all, numbers.begin(),
                                               [&](N count) { return how.numbers(count); });
                        return tutti_reduce_scatter_v(call.tutti(), from, numbers.data(), nullptr, to,
                                                      how.type.number, how.op.op);
                      });
}

template <class N>
constexpr auto kScan = any_scan<N, Result::prefix>;
template <class N>
constexpr auto kExscan = any_scan<N, Result::exclusive_prefix>;

}  // namespace

void put_reductions(RoutineTable& table) {
  TUTTI_MPI_PUT_TWINS(table, Allreduce, allreduce);
  TUTTI_MPI_PUT_TWINS(table, Reduce, reduce);
  TUTTI_MPI_PUT_TWINS(table, Reduce_scatter, reduce_scatter);
  TUTTI_MPI_PUT_TWINS(table, Reduce_scatter_block, reduce_scatter_block);
  TUTTI_MPI_PUT_TWINS(table, Scan, kScan);
  TUTTI_MPI_PUT_TWINS(table, Exscan, kExscan);
}

}  // namespace tutti::mpi
