#include <gtest/gtest.h>
#include <hip/hip_vector_types.h>
#include <tutti_compat/device_math.h>

#include <type_traits>

// A program's own operator, as in code that was written for CUDA.
static short2 operator*(short2 a, short2 b) { return {a.x * b.y, a.y * b.x}; }

namespace tutti::test {
namespace {

static_assert(std::is_trivial_v<float4> && sizeof(float3) == 12 && alignof(float4) == 16);

TEST(HipVectors, ComputeOnEachLane) {
  float4 values{1, 2, 3, 4.5};
  values = 2 * values - float4(1) / 2;
  values += make_float4(0, 0, 0, 1);
  EXPECT_TRUE(values++ == float4(1.5, 3.5, 5.5, 9.5));
  EXPECT_TRUE(int4(-values) == make_int4(-2, -4, -6, -10));
  EXPECT_TRUE(((~uint3(1, 2, 3) & 7) << 1) == uint3(12, 10, 8));
  EXPECT_TRUE(int2(1, 2) != int2(1, 3));
  EXPECT_EQ((float1{2} * 3).x, 6);
  EXPECT_TRUE(short2(1, 2) * short2(3, 4) == short2(4, 6));
}

TEST(HipVectors, MinAndMaxMixWidths) {
  EXPECT_EQ(min(size_t{1} << 40, 64), 64);
  EXPECT_EQ(max(-1, size_t{3}), 3);
}

}  // namespace
}  // namespace tutti::test
