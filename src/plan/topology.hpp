#pragma once

#include <cstddef>

#include "base/machine.hpp"

namespace tutti::core {

// The facts that all ranks agree on when a communicator is made. Selection reads no others.
struct Topology {
  int ranks = 1;
  // How many of the ranks can run at once.
  int processors = 1;
  CacheSizes caches{};
  std::size_t staging_bytes = 0;

  bool crowded() const { return ranks > processors; }
};

}  // namespace tutti::core
