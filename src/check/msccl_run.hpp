#pragma once

#include "plan/msccl_file.hpp"

namespace tutti::core {

// Runs the thread blocks once and records what flows where. That stands for every interleaving, because it
// throws Refuted unless dependencies and messages order all conflicting accesses.
Blueprint run_msccl(const MscclProgram& program, bool in_place);

}  // namespace tutti::core
