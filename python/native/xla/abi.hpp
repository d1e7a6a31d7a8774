// XLA makes its calls between processes through MPItrampoline, which takes each function and constant of MPI
// from a library of the user's choice. This extension is that library, and chooses the constants' values.
#pragma once

#include <cstdint>

#define TUTTI_XLA_EXPORT extern "C" __attribute__((visibility("default")))

namespace tutti::python::xla {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kLongestError = 1023;

// Handles are as wide as a pointer. No constant that XLA leaves unused has one of these values.
enum class Datatype : std::uintptr_t { i8 = 1, u8, i16, u16, i32, u32, i64, u64, f32, f64, c64, c128 };
enum class Operator : std::uintptr_t { sum = 1, product, min, max };

// Whether jaxlib has taken its functions from here.
bool is_loaded();

}  // namespace tutti::python::xla
