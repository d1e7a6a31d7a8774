#pragma once

#include <sched.h>

#include <cstddef>
#include <string>

namespace tutti::core {

struct CacheSizes {
  std::size_t per_core;
  std::size_t shared;
};

CacheSizes cache_sizes();

// The processors that the calling thread may run on.
cpu_set_t allowed_processors();

// How many processors' worth of time this process's control groups allow; infinity if unlimited.
// `root` is prepended to every path that is read.
double processor_quota(const std::string& root = "");

}  // namespace tutti::core
