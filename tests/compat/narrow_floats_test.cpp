#include <cuda_fp8.h>
#include <gtest/gtest.h>
#include <hip/hip_fp8.h>

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

namespace tutti::test {
namespace {

using bfloat = __nv_bfloat16;
using tutti_compat::Rounding;

/// A format's finite values from 0 up, indexed by their bits, and then the value that would come next.
std::vector<double> ladder(int fraction_bits, int bias, int largest_bits) {
  std::vector<double> values;
  double step = std::ldexp(1.0, 1 - bias - fraction_bits);
  for (double value = 0; std::ssize(values) < largest_bits + 2; value += step) {
    if (value == std::ldexp(step, fraction_bits + 1)) step *= 2;
    values.push_back(value);
  }
  return values;
}

/// Tries each value, each tie and their neighbours, with both signs and in every mode.
template <class T, class Real>
void expect_ladder(const std::vector<double>& values, bool signed_zero = true) {
  const int sign = sizeof(T) == 1 ? 0x80 : 0x8000, largest = static_cast<int>(values.size()) - 2;
  int wrong = 0;
  for (int bits = 0; bits <= largest; ++bits) {
    const auto expect = [&](Real size, Rounding up, Rounding down, int wanted) {
      wanted = sizeof(T) == 1 ? std::min(wanted, largest) : wanted;
      wrong += T::rounded(size, up).data != wanted;
      wrong += T::rounded(-size, down).data != (wanted != 0 || signed_zero ? wanted | sign : 0);
    };
    const Real value = values[bits], tie = (values[bits] + values[bits + 1]) / 2;
    const Real above = std::nextafter(value, tie);
    wrong += static_cast<float>(T::from_bits(bits)) != value;
    if (bits != 0) wrong += static_cast<float>(T::from_bits(bits | sign)) != -value;
    expect(value, Rounding::kUp, Rounding::kDown, bits);
    expect(above, Rounding::kUp, Rounding::kDown, bits + 1);
    expect(std::nextafter(tie, 2 * tie), Rounding::kDown, Rounding::kUp, bits);
    expect(std::nextafter(tie, 2 * tie), Rounding::kTowardZero, Rounding::kTowardZero, bits);
    expect(std::nextafter(tie, value), Rounding::kNearest, Rounding::kNearest, bits);
    expect(tie, Rounding::kNearest, Rounding::kNearest, bits + bits % 2);
    expect(std::nextafter(tie, 2 * tie), Rounding::kNearest, Rounding::kNearest, bits + 1);
  }
  EXPECT_EQ(wrong, 0) << "up to " << values[largest];
  EXPECT_TRUE(std::isnan(static_cast<float>(T(static_cast<Real>(NAN)))));
}

template <class Real>
void expect_all_ladders() {
  expect_ladder<half, Real>(ladder(10, 15, 0x7bff));
  expect_ladder<bfloat, Real>(ladder(7, 127, 0x7f7f));
  expect_ladder<__nv_fp8_e4m3, Real>(ladder(3, 7, 0x7e));
  expect_ladder<__nv_fp8_e5m2, Real>(ladder(2, 15, 0x7b));
  expect_ladder<__hip_fp8_e4m3_fnuz, Real>(ladder(3, 8, 0x7f), false);
  expect_ladder<__hip_fp8_e5m2_fnuz, Real>(ladder(2, 16, 0x7f), false);
}

TEST(NarrowFloats, RoundFloatsInEveryMode) { expect_all_ladders<float>(); }
TEST(NarrowFloats, RoundDoublesInEveryMode) { expect_all_ladders<double>(); }

TEST(NarrowFloats, OverflowOrSaturate) {
  EXPECT_EQ(__float2half_rz(1e9F).data, 0x7bff);
  EXPECT_EQ(__float2half_rz(INFINITY).data, 0x7c00);
  EXPECT_EQ(__float2half_ru(-1e9F).data, 0xfbff);
  EXPECT_EQ(__float2half_rd(-1e9F).data, 0xfc00);
  EXPECT_EQ(__half2float(CUDART_INF_FP16), INFINITY);
  EXPECT_EQ(float(__nv_fp8_e4m3(-INFINITY)), -448);
  EXPECT_EQ(float(__hip_fp8_e4m3_fnuz(1e9)), 240);
  EXPECT_EQ(__nv_cvt_float_to_fp8(465, __NV_NOSAT, __NV_E4M3), 0x7f);
  EXPECT_EQ(__nv_cvt_float2_to_fp8x2({1, -1e9}, __NV_NOSAT, __NV_E5M2), 0xfc3c);
  EXPECT_EQ(__nv_cvt_halfraw2_to_fp8x2(half2(1, 999), __NV_SATFINITE, __NV_E4M3), 0x7e38);
  EXPECT_EQ(__hip_cvt_double_to_fp8(1e9, __HIP_NOSAT, __HIP_E5M2_FNUZ), 0x80);
  EXPECT_EQ(__nv_cvt_fp8x2_to_halfraw2(0x7c3c, __NV_E5M2).y, 0x7c00);
}

TEST(NarrowFloats, ConvertIntegersWithOneRounding) {
  constexpr unsigned long long kTie = 0x8080000000000000;
  EXPECT_EQ(float(__ull2bfloat16_rn(kTie)), 0x1p63F);
  EXPECT_EQ(float(__ull2bfloat16_rn(kTie + 1)), 0x1.02p63F);
  EXPECT_EQ(float(__ull2bfloat16_rz(~0ULL)), 0x1.fep63F);
  EXPECT_EQ(float(__ll2bfloat16_rd(-(1LL << 62) - 1)), -0x1.02p62F);
  EXPECT_EQ(float(__ull2half_rn(2051)), 2052);
  EXPECT_EQ(__half2int_rn(2.5F), 2);
  EXPECT_EQ(__half2int_rd(-2.5F), -3);
  EXPECT_EQ(__half2short_ru(40000), 32767);
  EXPECT_EQ(__half2int_rz(CUDART_NAN_FP16), 0);
  EXPECT_EQ(static_cast<unsigned>(half(-3)), 0U);
  EXPECT_EQ(static_cast<int>(bfloat(1e20)), 0x7fffffff);
  EXPECT_TRUE(static_cast<bool>(half(0.25)));
}

TEST(NarrowFloats, FuseWithOneRounding) {
  // The product 259 is a tie, and the addend is too small for a double to keep.
  EXPECT_EQ(float(__hfma(bfloat(7), bfloat(37), bfloat(-1e-30))), 258);
  EXPECT_EQ(float(__hfma(bfloat(7), bfloat(37), bfloat(0))), 260);
  EXPECT_EQ(float(__hfma(bfloat(-9), bfloat(29), bfloat(-1e-30))), -262);
  EXPECT_EQ(float(__hfma(CUDART_INF_FP16, 1, 1)), INFINITY);
  EXPECT_EQ(float(__hfma_relu(half(2), -3, 1)), 0);
  EXPECT_EQ(float(__hadd_sat(half(2), -0.5)), 1);
  EXPECT_TRUE(__hcmadd(half2(1, 2), half2(3, 4), half2(10, 20)) == half2(5, 30));
}

TEST(NarrowFloats, CompareAsTheVendorsDo) {
  const half nan = CUDART_NAN_FP16, one = 1;
  EXPECT_EQ(__hmax(nan, one).data, one.data);
  EXPECT_EQ(__hmin(one, nan).data, one.data);
  EXPECT_TRUE(__hisnan(__hmax_nan(one, nan)));
  EXPECT_EQ(__hmin(half(0), CUDART_NEG_ZERO_FP16).data, 0x8000);
  EXPECT_EQ(__hmax(CUDART_NEG_ZERO_FP16, 0).data, 0);
  EXPECT_TRUE(!__hne(nan, one) && __hneu(nan, one) && nan != one && __hgt(one, 0));
  EXPECT_EQ(__hltu2_mask(half2(2, nan), half2(1, 1)), 0xffff0000);
  EXPECT_TRUE(__hge2(half2(2, 0), half2(1, 1)) == half2(1, 0));
  EXPECT_FALSE(half2(1, 2) != half2(1, 3));
  EXPECT_EQ(__hisinf(-CUDART_INF_BF16), -1);
}

TEST(NarrowFloats, ComputeInTheirOwnType) {
  static_assert(std::is_trivial_v<half> && sizeof(half) == 2 && alignof(half2) == 4 &&
                sizeof(__nv_fp8_e5m2) == 1);
  static_assert(std::is_same_v<decltype(half() + half()), half> &&
                std::is_same_v<decltype(half() * 2.0F), float>);
  static_assert(std::is_same_v<decltype(__hip_fp8_e4m3() + __hip_fp8_e4m3()), float>);
  half sum{2048};
  EXPECT_EQ(float(sum + half(1) + half(1)), 2048);
  sum += 2;
  volatile half shared = 0;
  shared = sum > 0 ? -sum : sum;
  const half copy = shared;
  EXPECT_EQ(float(bfloat(copy)), -2048);
  half2 pair = __floats2half2_rn(3, 8);
  pair *= pair;
  EXPECT_TRUE(h2sqrt(pair++) == half2(3, 8));
  EXPECT_TRUE(__lowhigh2highlow(pair) == half2(65, 10));
  const __nv_fp8x4_e4m3 four(half2(1, 2), half2(-3, 17));
  EXPECT_EQ(four.__x, 0x58c44038U);
  EXPECT_EQ(float4(four).z, -3);
}

}  // namespace
}  // namespace tutti::test
