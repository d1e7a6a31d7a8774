// The GPU kernels' bodies against the processor's kernels, bit for bit.
#include "kernels/kernels.hpp"

#include <gtest/gtest.h>

#include "collective/partial_sums.hpp"
#include "plan/plan.hpp"
#include "simulated_grid.hpp"
#include "support/elements.hpp"

namespace tutti::test {
namespace {

using namespace core;
using namespace core::cuda;

// Fewer threads than elements, and more.
constexpr std::array kGrids{Grid{1, 1}, Grid{3, 5}, Grid{2, kThreadsPerBlock}};

std::string kernel_for(std::string_view family, tutti_type type) {
  return fmt::format("{}_{}", family, kTypes[type].name);
}

// Begins so many bytes past a vector's boundary, and has a guard on either side.
class Placed {
 public:
  Placed(const Bytes& contents, std::size_t skew)
      : bytes_(contents.size() + 4 * kVectorBytes, std::byte{0x5a}), skew_(skew) {
    std::ranges::copy(contents, data());
  }
  std::byte* data() { return &bytes_[kVectorBytes + skew_]; }
  bool operator==(const Placed&) const = default;

 private:
  Bytes bytes_;
  std::size_t skew_;
};

// `partial` has a bit for each array that holds partial sums.
void expect_same_reduction(Arithmetic arithmetic, const std::vector<Bytes>& arrays, std::size_t count,
                           std::size_t skew, std::uint64_t partial = 0, bool finishes = true) {
  const tutti_type type = arithmetic.type;
  const Operator op = arithmetic.op;
  ReduceJob job{};
  std::vector<Placed> sources;
  std::vector<const std::byte*> addresses;
  std::vector<Scalar> weights;
  std::vector<std::uint16_t> summands;
  sources.reserve(arrays.size());
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    job.sources[index] = {
        addresses.emplace_back(sources.emplace_back(arrays[index], skew).data()),
        weights.emplace_back(encode(weight_type(type), 1.3 * static_cast<double>(index % 5) - 2.9))};
    summands.push_back((partial >> index & 1) != 0 ? kPartialSum : index);
  }
  const std::size_t bytes = count * element_size(type);
  const Placed blank(Bytes(finishes ? bytes : bytes * widening_of(type, op)), skew);
  Placed wanted = blank;
  const Reduction reference{addresses, wanted.data(), nullptr, bytes, weights.data(), 7};
  if (partial == 0 && finishes)
    best_kernels().reduce(type, op)(reference);
  else
    PartialSums(best_kernels()).reduce(reference, arithmetic, summands, finishes);

  job.count = count;
  job.partial_sources = partial;
  job.source_count = static_cast<int>(arrays.size());
  job.divisor = reference.divisor;
  job.op = op;
  job.finishes = finishes;
  job.aligned = skew == 0;
  for (const Grid grid : kGrids) {
    Placed out = blank;
    Placed second = blank;
    job.out = out.data();
    job.second_out = second.data();
    simulate_reduce(job, type, grid);
    ASSERT_TRUE(out == wanted && second == wanted)
        << kTypes[type].name << " " << name_of(op) << ", " << arrays.size() << " sources of " << count
        << ", skew " << skew << ", partial " << partial << ", " << grid.threads << " threads";
  }
}

TEST(GpuKernels, ReduceLikeTheProcessor) {
  for_each_reduction([](tutti_type type, Operator op) {
    for (const std::size_t sources : {1, 2, 3, 4, 5, 6, 7, 8, 13, 33, 63, 64}) {
      const std::size_t count = sources < 10 ? 211 : 37;
      std::vector<Bytes> arrays(sources);
      for (std::size_t source = 0; source < sources; ++source)
        arrays[source] = random_elements(type, count, sources * 100 + source);
      for (const std::size_t skew : {std::size_t{0}, element_size(type)})
        expect_same_reduction({type, op}, arrays, count, skew);
    }
  });
}

Bytes random_partial_sums(Arithmetic arithmetic, std::size_t count, std::uint64_t seed) {
  const tutti_type type = arithmetic.type;
  const Operator op = arithmetic.op;
  if (widening_of(type, op) == 1) return random_elements(type, count, seed);
  if (!kTypes[type].integer) return random_elements(TUTTI_F32, count, seed);
  const Bytes elements = random_elements(type, count, seed);
  const std::array sources{elements.data(), elements.data()};
  Bytes sums(elements.size() * widening_of(type, op));
  best_kernels().averages[type]({sources, sums.data(), nullptr, elements.size()}, {}, false);
  return sums;
}

TEST(GpuKernels, TakeAndGivePartialSums) {
  constexpr std::size_t kCount = 53;
  for_each_reduction([](tutti_type type, Operator op) {
    const std::size_t sum_bytes = element_size(type) * widening_of(type, op);
    for (const std::uint64_t partial : {0b000, 0b101, 0b111}) {
      std::vector<Bytes> arrays(3);
      for (std::size_t source = 0; source < arrays.size(); ++source)
        arrays[source] = (partial >> source & 1) != 0 ? random_partial_sums({type, op}, kCount, source)
                                                      : random_elements(type, kCount, source);
      for (const bool finishes : {false, true})
        for (const std::size_t skew : {std::size_t{0}, std::max<std::size_t>(8, sum_bytes)})
          expect_same_reduction({type, op}, arrays, kCount, skew, partial, finishes);
    }
  });
}

// All pairs of the one-byte types, and every two-byte value beside a scrambled one.
TEST(GpuKernels, RoundEveryNarrowValue) {
  constexpr std::size_t kCodes = 1 << 16;
  for_each_reduction([](tutti_type type, Operator op) {
    if (kTypes[type].integer || kTypes[type].size > 2) return;
    std::vector<Bytes> arrays(2);
    for (std::uint64_t code = 0; code < kCodes; ++code) {
      append(arrays[1], type,
             std::bit_cast<Scalar>(kTypes[type].size == 1 ? code / 256 : code ^ (mix(2, code) & 0x87ff)));
      append(arrays[0], type, std::bit_cast<Scalar>(code));
    }
    expect_same_reduction({type, op}, arrays, kCodes, 0);
  });
}

TEST(GpuKernels, GatherAndClear) {
  for (const Grid grid : kGrids) {
    std::vector<Placed> sources;
    std::vector<Placed> found;
    std::vector<Placed> wanted;
    std::vector<Span> spans;
    for (const std::size_t bytes : {1, 15, 16, 17, 4099}) {
      // The last stands for no source.
      for (const std::size_t source_skew : {0, 1, 3, 5, 8, 9}) {
        for (const std::size_t skew : {0, 1}) {
          const bool clears = source_skew == 9;
          const Bytes contents = clears ? Bytes(bytes) : random_elements(TUTTI_U8, bytes, source_skew);
          wanted.emplace_back(contents, skew);
          spans.push_back({found.emplace_back(Bytes(bytes, std::byte{1}), skew).data(),
                           clears ? nullptr : sources.emplace_back(contents, source_skew).data(), bytes});
        }
      }
    }
    const GatherJob job{spans.data(), spans.size()};
    simulate("gather_u8", &job, grid);
    EXPECT_TRUE(found == wanted) << grid.threads << " threads";
  }
}

void expect_same_quantization(tutti_type type, const Bytes& row, QuantizeJob job, std::size_t skew) {
  Placed from(row, skew);
  const Placed blank(Bytes(job.columns), 0);
  const Placed no_scales(Bytes(divide_up(job.columns, job.group) * sizeof(float)), 0);
  Placed wanted = blank;
  Placed wanted_scales = no_scales;
  const RowKernels& kernels = best_kernels().rows[type];
  (job.to_fp8 ? kernels.to_fp8
              : kernels.to_int8)({wanted.data(), reinterpret_cast<float*>(wanted_scales.data()), from.data(),
                                  job.columns, job.group, job.power_of_two});
  for (const Grid grid : kGrids) {
    Placed codes = blank;
    Placed scales = no_scales;
    const QuantizedRow entry{codes.data(), reinterpret_cast<float*>(scales.data()), from.data()};
    job.rows = &entry;
    simulate(kernel_for("quantize", type), &job, grid);
    EXPECT_TRUE(codes == wanted && scales == wanted_scales)
        << kTypes[type].name << ", " << job.columns << " columns in groups of " << job.group << ", skew "
        << skew;
  }
}

TEST(GpuKernels, QuantizeLikeTheProcessor) {
  for (const tutti_type type : {TUTTI_F32, TUTTI_BF16, TUTTI_F16}) {
    // The last has more groups than a block has shared words.
    for (const std::size_t columns : {1, 77, 128, 7168, 33'001}) {
      // Groups of very different magnitudes, some of them zero.
      Bytes finite;
      for (std::size_t index = 0; index < columns; ++index)
        append(finite, type,
               encode(type, std::ldexp(std::sin(index), static_cast<int>(mix(3, index / 128) % 48) - 34)));
      for (const Bytes& row : {finite, random_elements(type, columns, columns)})
        for (const int variant : {0, 1, 2, 3})
          expect_same_quantization(
              type, row,
              {nullptr, 1, columns, variant % 2 == 1 ? 128 : columns, variant % 2 == 1, variant >= 2},
              variant == 0 || variant == 3 ? 0 : element_size(type));
    }
  }
}

TEST(GpuKernels, WeighLikeTheProcessor) {
  constexpr std::size_t kColumns = 333;
  for (const tutti_type type : {TUTTI_F32, TUTTI_BF16, TUTTI_F16}) {
    for (const Grid grid : kGrids) {
      std::vector<Placed> inputs;
      std::vector<Placed> found;
      std::vector<Placed> wanted;
      std::vector<Term> terms;
      std::vector<SummedRow> rows;
      for (const std::uint32_t count : {0, 1, 2, 9, 3}) {
        std::vector<const std::byte*> starts;
        std::vector<float> weights;
        for (std::uint32_t term = 0; term < count; ++term) {
          starts.push_back(
              inputs.emplace_back(random_elements(type, kColumns, terms.size()), count == 3 ? 4 * term : 0)
                  .data());
          terms.push_back({starts.back(), weights.emplace_back(0.3F * static_cast<float>(term) - 1.1F)});
        }
        const Bytes blank(kColumns * element_size(type), std::byte{1});
        best_kernels().rows[type].weighted_sum(
            {starts, weights.data(), wanted.emplace_back(blank, 0).data(), kColumns});
        const auto end = static_cast<std::uint32_t>(terms.size());
        rows.push_back({found.emplace_back(blank, 0).data(), end - count, end});
      }
      const WeightedSumJob job{rows.data(), terms.data(), rows.size(), kColumns};
      simulate(kernel_for("weigh", type), &job, grid);
      EXPECT_TRUE(found == wanted) << kTypes[type].name << ", " << grid.threads << " threads";
    }
  }
}

}  // namespace
}  // namespace tutti::test
