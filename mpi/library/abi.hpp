// The three binary interfaces of MPI libraries, as data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tutti::mpi {

// MPI_Count and MPI_Aint.
using Count = std::int64_t;

enum class Abi : std::uint8_t { open_mpi, mpich, standard };

// A communicator, datatype, operator or group. It travels like a pointer, but in the MPICH family it is an
// int, and the upper half of its register holds anything.
class Handle {
 public:
  static void follow(Abi abi) { mask_ = abi == Abi::mpich ? UINT32_MAX : UINTPTR_MAX; }
  static Handle at(const void* array, std::size_t index) {
    Handle handle;
    std::memcpy(&handle.bits_, static_cast<const std::byte*>(array) + index * width(), width());
    return handle;
  }

  Handle() = default;
  explicit Handle(std::uintptr_t bits) : bits_(bits) {}

  bool operator==(Handle other) const { return ((bits_ ^ other.bits_) & mask_) == 0; }
  void store(void* array, std::size_t index) const {
    std::memcpy(static_cast<std::byte*>(array) + index * width(), &bits_, width());
  }
  // A number of so many bits.
  std::size_t hash(int bits) const { return (bits_ & mask_) * 0x9e3779b97f4a7c15 >> (64 - bits); }

 private:
  static std::size_t width() { return mask_ == UINT32_MAX ? sizeof(int) : sizeof(void*); }

  static inline constinit std::uintptr_t mask_ = UINTPTR_MAX;
  std::uintptr_t bits_ = 0;
};

// A predefined handle. Open MPI's is the address of a variable.
struct Predefined {
  const char* open_mpi;
  std::uint32_t mpich;
  std::uint32_t standard;
};

struct AbiConstants {
  const char* name;
  std::intptr_t in_place;
  std::intptr_t status_ignore;
  int root;
  int err_arg;
  int err_other;
  int combiner_named;
  int combiner_dup;
  int combiner_contiguous;
  // Those for complex numbers and integers follow it.
  int combiner_f90_real;
  std::size_t max_error_string;
};

inline constexpr int kSuccess = 0;
inline constexpr int kUndefined = -32766;

constexpr AbiConstants constants_of(Abi abi) {
  switch (abi) {
    case Abi::open_mpi: return {"Open MPI", 1, 0, -4, 13, 16, 0, 1, 2, 14, 256};
    case Abi::mpich: return {"the MPICH family", -1, 1, -3, 12, 15, 1, 2, 3, 15, 512};
    default: return {"the standard ABI", 1, 0, -4, 13, 16, 101, 102, 103, 113, 512};
  }
}

}  // namespace tutti::mpi
