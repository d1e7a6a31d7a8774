// Reductions whose operands are moved unchanged and combined where they meet, so that their order is fixed
// whoever moves them. They serve scans, which Tutti lacks, and give a communicator that has no backing the
// bits that it would get with one.
#pragma once

#include "mpi/calls/call.hpp"

namespace tutti::mpi {

struct Arithmetic {
  std::size_t bytes(std::size_t elements) const { return elements * type.size; }
  std::size_t numbers(std::size_t elements) const {
    return type.type_class == TypeClass::complex ? 2 * elements : elements;
  }

  const BasicType& type;
  const BasicOperator& op;
};

enum class Result : std::uint8_t { on_all, on_root, prefix, exclusive_prefix };

// The buffers need no alignment, and may be the same. `out` is null on a rank that gets no result.
void reduce_in_order(const Call& call, const Arithmetic& arithmetic, const void* in, void* out,
                     std::size_t elements, Result result, int root = 0);

}  // namespace tutti::mpi
