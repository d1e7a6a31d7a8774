/* char1 to double4, and dim3. Sizes and alignments are CUDA's, also under HIP. */
#ifndef TUTTI_COMPAT_VECTOR_TYPES_H
#define TUTTI_COMPAT_VECTOR_TYPES_H

#define TUTTI_LANES_1(each, T) each(T, x)
#define TUTTI_LANES_2(each, T) TUTTI_LANES_1(each, T), each(T, y)
#define TUTTI_LANES_3(each, T) TUTTI_LANES_2(each, T), each(T, z)
#define TUTTI_LANES_4(each, T) TUTTI_LANES_3(each, T), each(T, w)
#define TUTTI_LANE_NAME(T, lane) lane
#define TUTTI_LANE_PARAMETER(T, lane) T lane##_value
#define TUTTI_LANE_ARGUMENT(T, lane) lane##_value

#if defined(__cplusplus) && defined(__HIP_PLATFORM_AMD__)
#include <tutti_compat/vector_operators.h>
#else
#define TUTTI_VECTOR_MEMBERS(name, T, count)
#endif

#ifdef __cplusplus
#define TUTTI_VECTOR_MAKER(name, T, count)                                   \
  constexpr name make_##name(TUTTI_LANES_##count(TUTTI_LANE_PARAMETER, T)) { \
    return name{TUTTI_LANES_##count(TUTTI_LANE_ARGUMENT, T)};                \
  }
#else
#define TUTTI_VECTOR_MAKER(name, T, count)                                                  \
  static __inline__ struct name make_##name(TUTTI_LANES_##count(TUTTI_LANE_PARAMETER, T)) { \
    struct name vector = {TUTTI_LANES_##count(TUTTI_LANE_ARGUMENT, T)};                     \
    return vector;                                                                          \
  }
#endif

#define TUTTI_VECTOR(name, T, count, alignment)             \
  typedef struct __attribute__((aligned(alignment))) name { \
    T TUTTI_LANES_##count(TUTTI_LANE_NAME, T);              \
    TUTTI_VECTOR_MEMBERS(name, T, count)                    \
  } name;                                                   \
  TUTTI_VECTOR_MAKER(name, T, count)

#define TUTTI_VECTORS(stem, T)               \
  TUTTI_VECTOR(stem##1, T, 1, sizeof(T))     \
  TUTTI_VECTOR(stem##2, T, 2, 2 * sizeof(T)) \
  TUTTI_VECTOR(stem##3, T, 3, sizeof(T))     \
  TUTTI_VECTOR(stem##4, T, 4, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define TUTTI_WIDE_VECTORS(stem, T)   \
  TUTTI_VECTORS(stem, T)              \
  TUTTI_VECTOR(stem##4_16a, T, 4, 16) \
  TUTTI_VECTOR(stem##4_32a, T, 4, 32)

TUTTI_VECTORS(char, signed char)
TUTTI_VECTORS(uchar, unsigned char)
TUTTI_VECTORS(short, short)
TUTTI_VECTORS(ushort, unsigned short)
TUTTI_VECTORS(int, int)
TUTTI_VECTORS(uint, unsigned)
TUTTI_VECTORS(float, float)
TUTTI_WIDE_VECTORS(long, long)
TUTTI_WIDE_VECTORS(ulong, unsigned long)
TUTTI_WIDE_VECTORS(longlong, long long)
TUTTI_WIDE_VECTORS(ulonglong, unsigned long long)
TUTTI_WIDE_VECTORS(double, double)

typedef struct dim3 {
  unsigned x, y, z;
#ifdef __cplusplus
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
  constexpr dim3(uint3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
  constexpr operator uint3() const { return uint3{x, y, z}; }
#endif
} dim3;

#endif
