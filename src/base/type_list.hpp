// The one list of element types. It generates kTypes and the kernel tables of processors and of GPUs.
#pragma once

#include <cstdint>

// Calls ROW(context, constant, name, label, Stored, exponent bits, has infinity) in the order of tutti_type.
// The label is nccl-tests' spelling. An integer has no exponent bits.
#define TUTTI_FOR_EACH_TYPE(ROW, context)                               \
  ROW(context, TUTTI_I8, i8, "int8", std::int8_t, 0, false)             \
  ROW(context, TUTTI_U8, u8, "uint8", std::uint8_t, 0, false)           \
  ROW(context, TUTTI_I16, i16, "int16", std::int16_t, 0, false)         \
  ROW(context, TUTTI_U16, u16, "uint16", std::uint16_t, 0, false)       \
  ROW(context, TUTTI_I32, i32, "int32", std::int32_t, 0, false)         \
  ROW(context, TUTTI_U32, u32, "uint32", std::uint32_t, 0, false)       \
  ROW(context, TUTTI_I64, i64, "int64", std::int64_t, 0, false)         \
  ROW(context, TUTTI_U64, u64, "uint64", std::uint64_t, 0, false)       \
  ROW(context, TUTTI_F16, f16, "half", std::uint16_t, 5, true)          \
  ROW(context, TUTTI_BF16, bf16, "bfloat16", std::uint16_t, 8, true)    \
  ROW(context, TUTTI_F32, f32, "float", float, 8, true)                 \
  ROW(context, TUTTI_F64, f64, "double", double, 11, true)              \
  ROW(context, TUTTI_F8_E4M3, f8e4m3, "f8e4m3", std::uint8_t, 4, false) \
  ROW(context, TUTTI_F8_E5M2, f8e5m2, "f8e5m2", std::uint8_t, 5, true)
