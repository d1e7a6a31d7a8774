// XLA's collectives in Tutti's types and operators.
#pragma once

#include <cstddef>
#include <tutti/tutti.hpp>

#include "abi.hpp"

namespace tutti::python::xla {

// Refuses a count that has overflowed on its way here.
std::size_t checked_count(int count);

// `count` is that of one rank's part.
void all_reduce(const Communicator& comm, const void* in, void* out, int count, Datatype type, Operator op);
void reduce_scatter(const Communicator& comm, const void* in, void* out, int count, Datatype type,
                    Operator op);
void all_gather(const Communicator& comm, const void* in, void* out, int count, Datatype type);

}  // namespace tutti::python::xla
