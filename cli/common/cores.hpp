// Shares out the cores that this process may use.
#pragma once

#include <vector>

namespace tutti::cli {

// The operating system's numbers of a core's hardware threads.
using Core = std::vector<unsigned>;
using Cores = std::vector<Core>;

// One entry for each NUMA node that has any.
std::vector<Cores> allowed_cores();
// Those of this machine, even if hwloc's variables show the ranks another.
std::vector<Cores> cores_to_bind_to();

// Equal shares, by rank. A share lies within one node, or takes equally from several that it has to
// itself. With more ranks than cores a share is one hardware thread, and ranks take turns at those.
std::vector<Cores> share_cores(std::vector<Cores> nodes, int ranks);

}  // namespace tutti::cli
