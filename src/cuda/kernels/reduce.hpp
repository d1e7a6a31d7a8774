// The body of the `reduce` step. The operator is chosen at run time, since all threads take the same branch
// and the kernel waits for memory.
#pragma once

#include <tutti/tutti.h>

#include "base/type_list.hpp"
#include "cuda/kernels/formats.hpp"

namespace tutti::core::cuda {

template <Operator kOp, class T>
TUTTI_ANYWHERE T combine(T a, T b) {
  if constexpr (kOp == Operator::min || kOp == Operator::max) {
    const bool a_wins = kOp == Operator::min ? a < b : a > b;
    if constexpr (std::is_integral_v<T>) {
      return a_wins ? a : b;
    } else {
      // IEEE 754 minimum and maximum: a NaN wins, and -0 is below +0.
      using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
      const Bits tie =
          kOp == Operator::min ? bits_as<Bits>(a) | bits_as<Bits>(b) : bits_as<Bits>(a) & bits_as<Bits>(b);
      return a == b ? bits_as<T>(tie) : a_wins || is_nan(a) ? a : b;
    }
  } else if constexpr (std::is_floating_point_v<T>) {
    return kOp == Operator::prod ? a * b : a + b;
  } else {
    // Signed numbers, and those that C++ promotes to them, may not wrap.
    using Wrapping = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
    const auto x = static_cast<Wrapping>(static_cast<std::make_unsigned_t<T>>(a));
    const auto y = static_cast<Wrapping>(static_cast<std::make_unsigned_t<T>>(b));
    return static_cast<T>(kOp == Operator::prod      ? x * y
                          : kOp == Operator::bit_and ? x & y
                          : kOp == Operator::bit_or  ? x | y
                          : kOp == Operator::bit_xor ? x ^ y
                                                     : x + y);
  }
}

template <class Stored>
TUTTI_ANYWHERE void write_result(const ReduceJob& job, const Stored& stored, std::size_t first) {
  store(stored, job.out, first);
  if (job.second_out != nullptr) store(stored, job.second_out, first);
}

template <class Stored, class Sum, int kCount>
TUTTI_ANYWHERE void add_exactly(Lanes<Sum, kCount>& sums, const std::byte* source, std::size_t first) {
  const auto values = load<Stored, kCount>(source, first);
  TUTTI_UNROLLED
  for (int lane = 0; lane < kCount; ++lane) sums.at[lane] += values.at[lane];
}

// The sums are exact, so they need no fixed order.
template <class Element, int kCount>
TUTTI_ANYWHERE void average_integers(const ReduceJob& job, std::size_t first) {
  using Sum = ExactSum<Element>;
  Lanes<Sum, kCount> sums{};
  TUTTI_ROLLED
  for (int source = 0; source < job.source_count; ++source) {
    if ((job.partial_sources >> source & 1) != 0)
      add_exactly<Sum>(sums, job.sources[source].data, first);
    else
      add_exactly<Element>(sums, job.sources[source].data, first);
  }
  if (!job.finishes) return write_result(job, sums, first);
  Lanes<Element, kCount> means;
  TUTTI_UNROLLED
  for (int lane = 0; lane < kCount; ++lane)
    means.at[lane] = static_cast<Element>(sums.at[lane] / static_cast<Sum>(job.divisor));
  write_result(job, means, first);
}

// Reduces kCount adjacent elements of all sources.
template <class Format, int kCount>
class Column {
  using Element = typename Format::Element;
  using Lane = typename Format::Lane;
  using Values = Lanes<Lane, kCount>;

 public:
  TUTTI_ANYWHERE Column(const ReduceJob& job, std::size_t first) : job_(job), first_(first) {}

  TUTTI_ANYWHERE void run() const {
    if constexpr (std::is_integral_v<Lane>)
      if (job_.op == Operator::avg) return average_integers<Element, kCount>(job_, first_);
    finish(tree());
  }

  // The same sum of at most kSources operands, which are loaded already.
  template <int kSources>
  TUTTI_ANYWHERE void sum(const Lanes<Lanes<Element, kCount>, kSources>& operands) const {
    finish(subtree<0, kSources>(operands.at));
  }

 private:
  // The last pair is never kept.
  static constexpr int kLevels = 5;
  static_assert(kMostSources <= 2 << kLevels);

  TUTTI_ANYWHERE void finish(Values total) const {
    if ((job_.op == Operator::avg || job_.op == Operator::wrapping_avg) && job_.finishes) divide(total);
    if (has_wide_sums() && !job_.finishes)
      write_result(job_, narrowed<Exact<Lane>>(total), first_);
    else
      write_result(job_, narrowed<Format>(total), first_);
  }

  template <int kFirst, int kSources>
  TUTTI_ANYWHERE Values subtree(const Lanes<Element, kCount>* operands) const {
    if constexpr (kSources == 1) {
      return widened<Format>(operands[kFirst]);
    } else {
      constexpr int kHalf = kSources / 2;
      const Values left = subtree<kFirst, kHalf>(operands);
      if (kFirst + kHalf >= job_.source_count) return left;
      return join_with<Operator::sum>(left, subtree<kFirst + kHalf, kHalf>(operands));
    }
  }

  TUTTI_ANYWHERE bool has_wide_sums() const {
    return sizeof(Element) < sizeof(Lane) && job_.op != Operator::min && job_.op != Operator::max;
  }

  // Counts in binary: `pending` holds one finished subtree for each set bit of the pairs seen so far.
  TUTTI_ANYWHERE Values tree() const {
    Lanes<Values, kLevels> pending{};
    TUTTI_ROLLED
    for (int pair = 0;; ++pair) {
      Values value = operand(2 * pair);
      if (2 * pair + 1 < job_.source_count) value = join(value, operand(2 * pair + 1));
      const bool is_last = 2 * pair + 2 >= job_.source_count;
      const int finished = is_last ? pair : pair & ~(pair + 1);
      TUTTI_UNROLLED
      for (int level = 0; level < kLevels; ++level)
        if ((finished >> level & 1) != 0) value = join(pending.at[level], value);
      if (is_last) return value;
      TUTTI_UNROLLED
      for (int level = 0; level < kLevels; ++level)
        keep_if(finished + 1 == 1 << level, pending.at[level], value);
    }
  }

  // With a branch for each level, the compiler would index the array, and so move it out of the registers.
  static TUTTI_ANYWHERE void keep_if(bool wanted, Values& kept, const Values& value) {
    TUTTI_UNROLLED
    for (int lane = 0; lane < kCount; ++lane) kept.at[lane] = wanted ? value.at[lane] : kept.at[lane];
  }

  TUTTI_ANYWHERE Values operand(int source) const {
    const bool is_partial = (job_.partial_sources >> source & 1) != 0;
    if (is_partial && has_wide_sums()) return load<Lane, kCount>(job_.sources[source].data, first_);
    Values values = load_widened<Format, kCount>(job_.sources[source].data, first_);
    if (job_.op != Operator::premul_sum || is_partial) return values;
    const Lane weight =
        bits_as<Lanes<Lane, sizeof(Scalar) / sizeof(Lane)>>(job_.sources[source].weight).at[0];
    TUTTI_UNROLLED
    for (int lane = 0; lane < kCount; ++lane)
      values.at[lane] = combine<Operator::prod>(values.at[lane], weight);
    return values;
  }

  template <Operator kOp>
  static TUTTI_ANYWHERE Values join_with(Values a, const Values& b) {
    TUTTI_UNROLLED
    for (int lane = 0; lane < kCount; ++lane) a.at[lane] = combine<kOp>(a.at[lane], b.at[lane]);
    return a;
  }

  TUTTI_ANYWHERE Values join(const Values& a, const Values& b) const {
    if (job_.op == Operator::prod) return join_with<Operator::prod>(a, b);
    if (job_.op == Operator::min) return join_with<Operator::min>(a, b);
    if (job_.op == Operator::max) return join_with<Operator::max>(a, b);
    if constexpr (std::is_integral_v<Lane>) {
      if (job_.op == Operator::bit_and) return join_with<Operator::bit_and>(a, b);
      if (job_.op == Operator::bit_or) return join_with<Operator::bit_or>(a, b);
      if (job_.op == Operator::bit_xor) return join_with<Operator::bit_xor>(a, b);
    }
    return join_with<Operator::sum>(a, b);
  }

  TUTTI_ANYWHERE void divide(Values& total) const {
    using Divisor = std::conditional_t<sizeof(Lane) < sizeof(int), int, Lane>;
    TUTTI_UNROLLED
    for (int lane = 0; lane < kCount; ++lane)
      total.at[lane] = static_cast<Lane>(total.at[lane] / static_cast<Divisor>(job_.divisor));
  }

  const ReduceJob& job_;
  std::size_t first_;
};

// Column::run has one load under way at a time, which leaves the memory idle. This has kLoadsAtOnce.
template <class Format, int kSources>
TUTTI_ANYWHERE void sum_vectors(const ReduceJob& job, std::size_t count, std::size_t worker,
                                std::size_t workers) {
  using Element = typename Format::Element;
  constexpr int kWide = kVectorBytes / sizeof(Element);
  constexpr int kColumns = kLoadsAtOnce / kSources;
  const std::size_t stride = workers * kWide;
  TUTTI_ROLLED
  for (std::size_t first = worker * kWide; first < count; first += kColumns * stride) {
    Lanes<Lanes<Access<kVectorBytes>, kSources>, kColumns> columns{};
    TUTTI_UNROLLED
    for (int index = 0; index < kLoadsAtOnce; ++index) {
      const int source = index % kSources;
      if (const std::size_t at = first + index / kSources * stride; source < job.source_count && at < count)
        columns.at[index / kSources].at[source] =
            load<Access<kVectorBytes>, 1>(job.sources[source].data, at / kWide).at[0];
    }
    TUTTI_UNROLLED
    for (int column = 0; column < kColumns; ++column)
      if (const std::size_t at = first + column * stride; at < count)
        Column<Format, kWide>(job, at).sum(
            bits_as<Lanes<Lanes<Element, kWide>, kSources>>(columns.at[column]));
  }
}

// Does the share of one of `workers` if it is a sum that training needs, and returns how many elements they
// have done together.
template <class Format>
TUTTI_ANYWHERE std::size_t sum_quickly(const ReduceJob& job, std::size_t worker, std::size_t workers) {
  using Element = typename Format::Element;
  if constexpr (!std::is_same_v<typename Format::Lane, float> || sizeof(Element) == 1) {
    return 0;
  } else {
    if ((job.op != Operator::sum && job.op != Operator::avg) || !job.aligned || job.partial_sources != 0 ||
        job.source_count > kLoadsAtOnce)
      return 0;
    const std::size_t count = job.count - job.count % (kVectorBytes / sizeof(Element));
    if (job.source_count <= 2)
      sum_vectors<Format, 2>(job, count, worker, workers);
    else if (job.source_count <= 4)
      sum_vectors<Format, 4>(job, count, worker, workers);
    else
      sum_vectors<Format, kLoadsAtOnce>(job, count, worker, workers);
    return count;
  }
}

template <class Format>
TUTTI_ANYWHERE void reduce(const ReduceJob& job, const Block& block) {
  using Element = typename Format::Element;
  // Sixteen lanes of unfinished sums would not fit the registers.
  constexpr int kWide = sizeof(Element) == 1 ? kVectorBytes / 2 : kVectorBytes / sizeof(Element);
  block.each_thread([&](unsigned thread) {
    const std::size_t done = sum_quickly<Format>(job, block.worker(thread), block.workers());
    for_share<Element, kWide>(job.count - done, job.aligned, block.worker(thread), block.workers(),
                              [&](auto width, std::size_t first) {
                                Column<Format, decltype(width)::value>(job, done + first).run();
                              });
  });
}

TUTTI_ANYWHERE void reduce(const ReduceJob& job, tutti_type type, const Block& block) {
#define TUTTI_REDUCE(context, constant, name, label, ...) \
  if (type == (constant)) return reduce<FormatOf<__VA_ARGS__>>(job, block);
  TUTTI_FOR_EACH_TYPE(TUTTI_REDUCE, )
#undef TUTTI_REDUCE
}

}  // namespace tutti::core::cuda
