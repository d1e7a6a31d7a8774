#pragma once

#include <optional>

namespace tutti::core {

// The process at the other end of PMI_FD, or 0 if it is in another namespace. Empty if the variable is unset,
// or if the descriptor has been closed, as MPI_Finalize does.
std::optional<int> pmi_server_process();

}  // namespace tutti::core
