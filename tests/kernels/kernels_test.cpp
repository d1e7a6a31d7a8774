#include "kernels/kernels.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cfenv>
#include <map>

#include "support/elements.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tutti::test {
namespace {

using namespace core;

std::vector<Kernels> kernels_of_every_instruction_set(CopyTraits traits = copy_traits_of_this_processor()) {
  std::vector<Kernels> all;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    all.push_back(load_kernels(traits));
    EXPECT_STREQ(all.back().instruction_set, hwy::TargetName(target));
  }
  hwy::SetSupportedTargetsForTest(0);
  return all;
}

// Between them these traits choose every loop, whichever processor runs the test.
std::map<CopyKernel, const char*> every_copy() {
  std::map<CopyKernel, const char*> copies;
  for (const CopyTraits traits : {CopyTraits{}, CopyTraits{.is_amd = true, .has_fast_string_moves = true}})
    for (const Kernels& kernels : kernels_of_every_instruction_set(traits))
      for (const CopyKernel copy : {kernels.copy, kernels.copy_from_memory, kernels.streaming_copy})
        copies.emplace(copy, kernels.instruction_set);
  return copies;
}

// With `streaming` it also writes a second output, and both begin one element past an aligned address.
Bytes run(const Kernels& kernels, tutti_type type, Operator op, const std::vector<Bytes>& arrays,
          std::span<const Scalar> weights = {}, bool streaming = false) {
  std::vector<const std::byte*> sources(arrays.size());
  std::ranges::transform(arrays, sources.begin(), [](const Bytes& array) { return array.data(); });
  const std::size_t skipped = streaming ? element_size(type) : 0;
  Bytes out(skipped + arrays.front().size());
  Bytes second(out.size());
  kernels.reduce(type, op)({sources, out.data() + skipped, streaming ? second.data() + skipped : nullptr,
                            arrays.front().size(), weights.data(), static_cast<std::uint32_t>(arrays.size()),
                            streaming});
  EXPECT_TRUE(!streaming || out == second);
  return {out.begin() + static_cast<std::ptrdiff_t>(skipped), out.end()};
}

void expect_reference(tutti_type type, Operator op, const std::vector<Bytes>& arrays) {
  static const std::vector<Kernels> all = kernels_of_every_instruction_set();
  std::vector<Scalar> weights(arrays.size());
  for (std::size_t index = 0; index < weights.size(); ++index)
    weights[index] = encode(weight_type(type), 1.3 * static_cast<double>(index % 5) - 2.9);
  const Bytes wanted = reduce_by_reference(type, op, arrays, weights);
  for (const Kernels& kernels : all)
    for (const bool streaming : {false, true})
      EXPECT_TRUE(run(kernels, type, op, arrays, weights, streaming) == wanted)
          << kernels.instruction_set << " " << kTypes[type].name << " " << name_of(op) << ", "
          << arrays.size() << " sources of " << wanted.size() << " bytes" << (streaming ? ", streaming" : "");
}

TEST(Reference, KnowsTheFormats) {
  const auto bits = [](tutti_type type, double value) {
    return std::bit_cast<std::uint64_t>(encode(type, value));
  };
  EXPECT_EQ(bits(TUTTI_F16, 65504), 0x7bffU);
  EXPECT_EQ(bits(TUTTI_F16, 65520), 0x7c00U);
  EXPECT_EQ(bits(TUTTI_F16, -0x1p-24), 0x8001U);
  EXPECT_EQ(bits(TUTTI_BF16, 257), 0x4380U);
  EXPECT_EQ(bits(TUTTI_BF16, 259), 0x4382U);
  EXPECT_EQ(bits(TUTTI_F8_E4M3, 1), 0x38U);
  EXPECT_EQ(bits(TUTTI_F8_E4M3, 1e9), 0x7eU);
  EXPECT_EQ(decode(TUTTI_F8_E4M3, encode(TUTTI_F8_E4M3, 1e9)), 448);
  EXPECT_EQ(bits(TUTTI_F8_E5M2, 57344), 0x7bU);
  EXPECT_EQ(bits(TUTTI_F8_E5M2, 61440), 0x7cU);
  EXPECT_EQ(bits(TUTTI_I8, -3), 0xfdU);
  for (const double value : {0.1, -1e-42, 3e38, 1e-320, 12345.678}) {
    EXPECT_EQ(bits(TUTTI_F32, value), std::bit_cast<std::uint32_t>(static_cast<float>(value)));
    EXPECT_EQ(bits(TUTTI_F64, value), std::bit_cast<std::uint64_t>(value));
    EXPECT_EQ(decode(TUTTI_F64, encode(TUTTI_F64, value)), value);
  }
}

TEST(Kernels, MatchTheReferenceOnEveryInstructionSet) {
  for_each_reduction([](tutti_type type, Operator op) {
    for (const std::size_t sources : {1, 2, 3, 4, 5, 7, 8, 13, 256}) {
      for (const std::size_t count : {1, 2, 7, 15, 31, 64, 211}) {
        if (sources == 256 && count != 64) continue;
        std::vector<Bytes> arrays(sources);
        for (std::size_t source = 0; source < sources; ++source)
          arrays[source] = random_elements(type, count, count * 1000 + source);
        expect_reference(type, op, arrays);
      }
    }
  });
}

// All pairs of the one-byte types, and every two-byte value beside a scrambled one.
TEST(Kernels, RoundEveryNarrowValue) {
  for_each_reduction([](tutti_type type, Operator op) {
    if (kTypes[type].integer || kTypes[type].size > 2) return;
    std::vector<Bytes> arrays(2);
    for (std::uint64_t code = 0; code < 1 << 16; ++code) {
      append(arrays[0], type, std::bit_cast<Scalar>(code));
      append(arrays[1], type,
             std::bit_cast<Scalar>(kTypes[type].size == 1 ? code >> 8 : code ^ (mix(1, code) & 0x8fff)));
    }
    expect_reference(type, op, arrays);
    if (kTypes[type].size > 1 || (op != Operator::sum && op != Operator::avg)) return;
    // A tiny third operand decides the ties of the first two.
    Bytes& third = arrays.emplace_back();
    for (std::uint64_t code = 0; code < 1 << 16; ++code)
      append(third, type, std::bit_cast<Scalar>(mix(2, code) & 0x83));
    expect_reference(type, op, arrays);
  });
}

TEST(Kernels, SumAFewElementsAsTheReferenceDoes) {
  const std::vector<Kernels> all = kernels_of_every_instruction_set();
  for_each_reduction([&](tutti_type type, Operator op) {
    for (std::size_t seed = 0; op == Operator::sum && seed < 50; ++seed) {
      const std::size_t count = 1 + seed % (31 / element_size(type));
      const std::vector arrays{random_elements(type, count, seed), random_elements(type, count, seed + 100)};
      for (const Kernels& kernels : all) {
        Bytes out = arrays.front();
        kernels.short_sums[type](out.data(), out.data(), arrays.back().data(), out.size());
        EXPECT_TRUE(out == reduce_by_reference(type, op, arrays, {}))
            << kernels.instruction_set << " " << kTypes[type].name << " " << seed;
      }
    }
  });
}

TEST(Kernels, SumInTheFixedOrderAndRoundOnce) {
  const auto sum = [](tutti_type type, const std::vector<double>& values) {
    std::vector<Bytes> arrays(values.size());
    for (std::size_t index = 0; index < values.size(); ++index)
      append(arrays[index], type, encode(type, values[index]));
    return decode(type, element_at(run(best_kernels(), type, Operator::sum, arrays), type, 0));
  };
  // From left to right this would be 0x1p24.
  EXPECT_EQ(sum(TUTTI_F32, {0x1p24, 0, 1, 1}), 0x1p24 + 2);
  // Split in the middle this would be 0x1p24 + 2.
  EXPECT_EQ(sum(TUTTI_F32, {0x1p24, 0, 0, 1, 1, 0}), 0x1p24);
  // Rounded after each addition this would be 256.
  EXPECT_EQ(sum(TUTTI_BF16, {256, 1, 1}), 258);
}

TEST(Kernels, LetNanWinInMinAndMax) {
  for_each_reduction([](tutti_type type, Operator op) {
    if (kTypes[type].integer || (op != Operator::min && op != Operator::max)) return;
    std::vector<Bytes> arrays(3);
    Bytes wanted;
    for (std::size_t index = 0; index < 131; ++index) {
      for (std::size_t source = 0; source < arrays.size(); ++source)
        append(arrays[source], type, encode(type, source == index % 3 ? NAN : std::sin(index + source)));
      append(wanted, type, encode(type, NAN));
    }
    for (const Kernels& kernels : kernels_of_every_instruction_set())
      EXPECT_TRUE(run(kernels, type, op, arrays) == wanted) << kernels.instruction_set << kTypes[type].name;
  });
}

TEST(Kernels, AverageTheExtremeIntegersOfTheMostRanks) {
  for_each_reduction([](tutti_type type, Operator op) {
    if (!kTypes[type].integer || op != Operator::avg) return;
    const std::uint64_t lowest = is_signed(type) ? std::uint64_t{1} << (8 * element_size(type) - 1) : 0;
    const auto pair = [&](std::uint64_t first, std::uint64_t second) {
      Bytes array;
      for (const std::uint64_t bits : {first, second}) append(array, type, std::bit_cast<Scalar>(bits));
      return array;
    };
    std::vector arrays(kMaxRanks, pair(lowest, lowest - 1));
    EXPECT_TRUE(run(best_kernels(), type, op, arrays) == arrays.front()) << kTypes[type].name;
    arrays.back() = pair(lowest + 1, lowest - 2);
    EXPECT_TRUE(run(best_kernels(), type, op, arrays) == pair(is_signed(type) ? lowest + 1 : 0, lowest - 2))
        << kTypes[type].name;
  });
}

TEST(Kernels, IgnoreAndKeepTheCallersFloatMode) {
  const std::vector arrays{random_elements(TUTTI_F32, 4000, 1), random_elements(TUTTI_F32, 4000, 2)};
  const Bytes wanted = reduce_by_reference(TUTTI_F32, Operator::sum, arrays);
  std::fenv_t original;
  std::fegetenv(&original);
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  constexpr unsigned kFlushDenormals = 0x8040;
  _mm_setcsr(_mm_getcsr() | kFlushDenormals);
#endif
  const Bytes found = run(best_kernels(), TUTTI_F32, Operator::sum, arrays);
#if defined(__x86_64__)
  EXPECT_EQ(_mm_getcsr() & kFlushDenormals, kFlushDenormals);
#endif
  std::fesetenv(&original);
  EXPECT_TRUE(found == wanted);
}

TEST(Kernels, CopyExactlyTheirBytes) {
  const Bytes source = random_elements(TUTTI_U8, 30'100, 3);
  for (const auto& [copy, instruction_set] : every_copy()) {
    for (std::size_t bytes = 0; bytes < 30'000; bytes += bytes < 2100 ? 1 : 61) {
      Bytes found(bytes + 200);
      Bytes wanted = found;
      copy(&found[bytes % 67], &source[bytes % 13], bytes);
      std::memcpy(&wanted[bytes % 67], &source[bytes % 13], bytes);
      ASSERT_TRUE(found == wanted) << instruction_set << ", " << bytes << " bytes";
    }
  }
}

// Which loop copies depends on how far the destination is past the source in its page.
TEST(Kernels, CopyBetweenAnyOffsetsInAPage) {
  constexpr std::size_t kLength = 5 * kPage + 333;
  const Bytes original = random_elements(TUTTI_U8, 16 * kPage, 4);
  for (const auto& [copy, instruction_set] : every_copy()) {
    for (const std::size_t lead : {0, 1, 16, 63, 64, 512, 1023, 1024, 4032, 4095}) {
      Bytes found = original;
      Bytes wanted = original;
      copy(&found[8 * kPage + lead], found.data(), kLength);
      std::memcpy(&wanted[8 * kPage + lead], original.data(), kLength);
      ASSERT_TRUE(found == wanted) << instruction_set << ", a lead of " << lead;
    }
  }
}

TEST(Kernels, WeighRowsInOrderAndRoundOnce) {
  for (const tutti_type type : {TUTTI_F32, TUTTI_BF16, TUTTI_F16}) {
    for (const std::size_t sources : {0, 1, 9}) {
      constexpr std::size_t kCount = 333;
      std::vector<Bytes> rows;
      std::vector<const std::byte*> starts;
      std::vector<float> weights;
      for (std::size_t source = 0; source < sources; ++source) {
        starts.push_back(rows.emplace_back(random_elements(type, kCount, source)).data());
        weights.push_back(0.3F * static_cast<float>(source) - 1.1F);
      }
      Bytes wanted;
      for (std::size_t index = 0; index < kCount; ++index) {
        float sum = 0;
        for (std::size_t source = 0; source < sources; ++source)
          sum += weights[source] * static_cast<float>(decode(type, element_at(rows[source], type, index)));
        append(wanted, type, encode(type, sum));
      }
      for (const Kernels& kernels : kernels_of_every_instruction_set()) {
        Bytes out(wanted.size());
        kernels.rows[type].weighted_sum({starts, weights.data(), out.data(), kCount});
        EXPECT_TRUE(out == wanted) << kernels.instruction_set << " " << kTypes[type].name << " " << sources;
      }
    }
  }
}

TEST(Kernels, QuantizeByTheRule) {
  constexpr std::size_t kGroup = 37;
  constexpr std::size_t kCount = 4 * kGroup + 5;
  for (const tutti_type type : {TUTTI_F32, TUTTI_BF16, TUTTI_F16}) {
    // Ordinary numbers, zeros, an infinity, a NaN, and a short rest.
    Bytes row;
    for (std::size_t index = 0; index < kCount; ++index)
      append(row, type,
             encode(type, index == 80           ? INFINITY
                          : index == 147        ? NAN
                          : index / kGroup == 1 ? 0
                                                : 9 * std::sin(index)));
    for (const int variant : {0, 1, 2, 3}) {
      const bool is_fp8 = variant % 2 == 1;
      const bool power_of_two = variant >= 2;
      const float top = is_fp8 ? 448 : 127;
      Bytes wanted;
      std::vector<float> wanted_scales;
      for (std::size_t first = 0; first < kCount; first += kGroup) {
        const bool is_finite = first / kGroup != 2 && first / kGroup != 3;
        std::vector<float> values;
        float largest = is_fp8 ? 1e-4F : 0x1p-100F;
        for (std::size_t index = first; index < std::min(first + kGroup, kCount); ++index)
          largest = std::max(
              largest,
              std::abs(values.emplace_back(is_finite ? decode(type, element_at(row, type, index)) : 0)));
        const float scale = power_of_two ? std::exp2(std::ceil(std::log2(largest / top))) : largest / top;
        wanted_scales.push_back(is_finite ? scale : NAN);
        for (const float value : values) {
          const float scaled = power_of_two ? value / scale : value * (top / largest);
          append(wanted, TUTTI_U8,
                 is_fp8 ? encode(TUTTI_F8_E4M3, scaled) : encode(TUTTI_I8, std::nearbyint(scaled)));
        }
      }
      for (const Kernels& kernels : kernels_of_every_instruction_set()) {
        Bytes codes(kCount);
        std::vector<float> scales(wanted_scales.size());
        (is_fp8 ? kernels.rows[type].to_fp8 : kernels.rows[type].to_int8)(
            {codes.data(), scales.data(), row.data(), kCount, kGroup, power_of_two});
        EXPECT_TRUE(codes == wanted) << kernels.instruction_set << " " << kTypes[type].name << " " << variant;
        EXPECT_EQ(std::memcmp(scales.data(), wanted_scales.data(), scales.size() * sizeof(float)), 0);
      }
    }
  }
}

}  // namespace
}  // namespace tutti::test
