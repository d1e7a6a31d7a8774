#include <cuComplex.h>
#include <gtest/gtest.h>
#include <math_constants.h>
#include <tutti_compat/device_math.h>

#include <algorithm>
#include <climits>
#include <numbers>
#include <type_traits>

namespace tutti::test {
namespace {

static_assert(alignof(char4) == 4 && alignof(short4) == 8 && alignof(float2) == 8 && alignof(double4) == 16);
static_assert(sizeof(float3) == 12 && alignof(double4_32a) == 32 && std::is_aggregate_v<float4>);
static_assert(uint3(dim3(make_uint3(4, 5, 6))).z == 6 && dim3(7).y == 1);
static_assert(CUDART_PI_F == std::numbers::pi_v<float> && CUDART_L2E == std::numbers::log2e);

TEST(DeviceMath, MinAndMaxMixTypes) {
  using namespace std;
  using ::max, ::min;
  static_assert(is_same_v<decltype(min(1, 2)), int> && is_same_v<decltype(max(1.0F, 2.0)), double>);
  EXPECT_EQ(min(-1, 5U), 5U);
  EXPECT_EQ(max(1LL << 40, 3ULL), 1ULL << 40);
  EXPECT_EQ(max(NAN, 2.0F), 2);
  EXPECT_EQ(min(0.5F, 0.25), 0.25);
}

TEST(DeviceMath, OperationsRoundAsNamed) {
  EXPECT_EQ(__fadd_ru(1, 1e-20F), 0x1.000002p0F);
  EXPECT_EQ(__fadd_rn(1, 1e-20F), 1) << "the mode is restored";
  EXPECT_EQ(__fsub_rz(1, 1e-20F), 0x1.fffffep-1F);
  EXPECT_EQ(__fdiv_rd(1, 3), 0x1.555554p-2F);
  EXPECT_EQ(__drcp_ru(3), 0x1.5555555555556p-2);
  EXPECT_EQ(__dsqrt_rd(2), 0x1.6a09e667f3bccp0);
  EXPECT_EQ(__fmaf_rd(-1, 1, -1e-20F), -0x1.000002p0F);
  EXPECT_EQ(__double2float_rz(1e300), CUDART_MAX_NORMAL_F);
  EXPECT_EQ(__ull2float_rz(ULLONG_MAX), 0x1.fffffep63F);
  EXPECT_EQ(__int2float_ru((1 << 24) + 1), 0x1.000002p24F);
  EXPECT_EQ(__double_as_longlong(__ull2double_rd(0)), 0);
}

TEST(DeviceMath, ConversionsSaturate) {
  EXPECT_EQ(__float2int_rn(2.5F), 2);
  EXPECT_EQ(__float2int_ru(-2.5F), -2);
  EXPECT_EQ(__float2int_rz(3e9F), INT_MAX);
  EXPECT_EQ(__float2uint_rd(-0.5F), 0U);
  EXPECT_EQ(__float2int_rz(NAN), 0);
  EXPECT_EQ(__double2ll_rz(0x1p63), LLONG_MAX);
  EXPECT_EQ(__double2ull_rn(0x1p63), 1ULL << 63);
  EXPECT_EQ(__saturatef(NAN), 0);
  EXPECT_EQ(__float_as_int(CUDART_NAN_F), INT_MAX);
  EXPECT_EQ(__hiloint2double(__double2hiint(-0.1), __double2loint(-0.1)), -0.1);
}

TEST(DeviceMath, AddsToLibm) {
  EXPECT_FLOAT_EQ(__expf(1), std::numbers::e_v<float>);
  EXPECT_EQ(rsqrtf(16), 0.25F);
  EXPECT_EQ(sinpi(1e15 + 1), 0);
  EXPECT_EQ(cospif(-2.5F), 0);
  EXPECT_EQ(norm3df(2, 3, 6), 7);
  for (int step = 0; step < 47; ++step) {
    const double x = 0.13 * step - 3.01;
    EXPECT_NEAR(sinpi(x), std::sin(CUDART_PI * x), 2e-15);
    EXPECT_NEAR(cospi(x), std::cos(CUDART_PI * x), 2e-15);
    EXPECT_NEAR(std::erf(erfinv(x / 3.1)), x / 3.1, 4e-16);
    EXPECT_NEAR(normcdfinv(normcdf(x)), x, 1e-13);
  }
  for (double x : {0.6, 2.0, 9.0, 26.0}) EXPECT_DOUBLE_EQ(erfcinv(std::erfc(x)), x);
  EXPECT_EQ(erfinv(-1.0), -CUDART_INF);
  EXPECT_TRUE(isnan(erfinv(1.5)));
  EXPECT_DOUBLE_EQ(erfcx(60.0), std::exp(3600.0L) * std::erfc(60.0L));
  const cuComplex quotient = cuCdivf(make_cuComplex(-5e30F, 10e30F), make_cuComplex(3e30F, 4e30F));
  EXPECT_FLOAT_EQ(cuCrealf(quotient), 1);
  EXPECT_FLOAT_EQ(cuCimagf(quotient), 2);
}

TEST(DeviceMath, WorksOnBits) {
  EXPECT_EQ(__clz(0), 32);
  EXPECT_EQ(__clzll(1 << 20), 43);
  EXPECT_EQ(__ffs(0x80000000), 32);
  EXPECT_EQ(__popcll(-1), 64);
  EXPECT_EQ(__brev(0x12345678), 0x1e6a2c48U);
  EXPECT_EQ(__fns(0xaaaaaaaa, 3, 2), 5U);
  EXPECT_EQ(__fns(0xaaaaaaaa, 2, -2), ~0U);
  EXPECT_EQ(__byte_perm(0x33221100, 0x77665544, 0x0725), 0x00772255U);
  EXPECT_EQ(__funnelshift_l(0x89abcdef, 0x01234567, 40), 0x23456789U);
  EXPECT_EQ(__funnelshift_rc(0x89abcdef, 0x01234567, 40), 0x01234567U);
  EXPECT_EQ(__mulhi(INT_MIN, 4), -2);
  EXPECT_EQ(__umul64hi(ULLONG_MAX, 5), 4U);
  EXPECT_EQ(__mul24(0x1ffffff, 3), -3);
  EXPECT_EQ(__rhadd(INT_MAX, INT_MAX - 1), INT_MAX);
  EXPECT_EQ(__sad(INT_MIN, INT_MAX, 0), UINT_MAX);
}

TEST(DeviceMath, WorksOnPackedIntegers) {
  EXPECT_EQ(__dp4a(0x01ff0203, 0x0a0b0c0d, 100), 100 + 10 - 11 + 24 + 39);
  EXPECT_EQ(__dp2a_hi(0x0002ffffU, 0x0a0b0c0dU, 0U), 20U + 65535 * 11);
  EXPECT_EQ(__vadd4(0x01ff7f80, 0x01010180), 0x02008000U);
  EXPECT_EQ(__vaddss4(0x01ff7f80, 0x01010180), 0x02007f80U);
  EXPECT_EQ(__vsubus2(0x00018000, 0x00020001), 0x00007fffU);
  EXPECT_EQ(__vcmplts4(0x01ff7f80, 0), 0x00ff00ffU);
  EXPECT_EQ(__vsadu4(0x01ff7f80, 0x02000000), 1U + 255 + 127 + 128);
  EXPECT_EQ(__vabsss4(0x01ff7f80), 0x01017f7fU);
}

}  // namespace
}  // namespace tutti::test
