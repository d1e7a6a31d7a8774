// A short file can declare buffers that would take gigabytes to follow. It cannot be right, and says so
// cheaply.
#pragma once

#include <functional>

#include "check/refutation.hpp"
#include "plan/blueprint.hpp"

namespace tutti::core {

// Whether its buffers have far more chunks than a plan could use that moves so many.
bool is_sparse(const Blueprint& blueprint, std::size_t moved_chunks);

// Refutes the first output that is never written, or else the first input that is never read.
void require_all_used(const Blueprint& blueprint,
                      const std::function<bool(Space buffer, int rank, int chunk)>& is_used);

// For a refutation of a blueprint that has not been lowered.
Outline outline_of(const Blueprint& blueprint);

}  // namespace tutti::core
