// MPI's predefined datatypes and operators, and what they are in Tutti.
#pragma once

#include <tutti/tutti.h>

#include <array>

#include "mpi/library/abi.hpp"

namespace tutti::mpi {

enum class TypeClass : std::uint8_t { c_integer, other_integer, real, complex, boolean, byte, text };

struct BasicType {
  Handle handle;
  // 0 in an empty slot.
  std::uint8_t size = 0;
  TypeClass type_class{};
  // Of one number, which is half a complex one.
  tutti_type number{};
};

struct BasicOperator {
  bool applies_to(TypeClass type_class) const { return (classes >> static_cast<int>(type_class) & 1) != 0; }

  Handle handle;
  tutti_op op{};
  // It applies `op` to truth values, which any bits but zeros stand for.
  bool is_logical = false;
  // One bit for each class on which both MPI defines it and Tutti computes it.
  unsigned classes = 0;
};

class PredefinedHandles {
 public:
  // MPI has been started, since some sizes depend on how it was built.
  PredefinedHandles();

  const BasicType* find_type(Handle handle) const {
    for (std::size_t slot = handle.hash(kTypeBits); types_[slot].size != 0; slot = (slot + 1) % types_.size())
      if (types_[slot].handle == handle) return &types_[slot];
    return nullptr;
  }

  const BasicOperator* find_operator(Handle handle) const {
    for (const BasicOperator& entry : operators_)
      if (entry.handle == handle) return &entry;
    return nullptr;
  }

 private:
  static constexpr int kTypeBits = 8;

  std::array<BasicType, 1 << kTypeBits> types_{};
  std::array<BasicOperator, 10> operators_{};
};

inline const PredefinedHandles& predefined() {
  static const PredefinedHandles handles;
  return handles;
}

}  // namespace tutti::mpi
