#include <hwloc.h>

#include <atomic>
#include <memory>

#include "base/machine.hpp"
#include "base/numbers.hpp"

namespace tutti::core {
namespace {

CacheSizes load_cache_sizes() {
  // Typical of current servers, for kernels that do not tell.
  CacheSizes sizes{.per_core = kMiB, .shared = 32 * kMiB};
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return sizes;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  // One would move the calling thread to every processor in turn, and the other would call X servers.
  for (const char* component : {"x86", "gl"})
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
  // The answer must not depend on the processors that this rank was given.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(topology) != 0) return sizes;

  const auto first_cache = [&](hwloc_obj_type_t level) {
    const hwloc_obj* cache = hwloc_get_obj_by_type(topology, level, 0);
    return cache != nullptr && cache->attr->cache.size != 0 ? cache : nullptr;
  };
  if (const hwloc_obj* cache = first_cache(HWLOC_OBJ_L2CACHE)) sizes.per_core = cache->attr->cache.size;
  if (const hwloc_obj* cache = first_cache(HWLOC_OBJ_L3CACHE)) {
    sizes.shared = cache->attr->cache.size;
#if defined(__x86_64__)
    // AMD's cores may share no cache, whatever a virtual machine reports.
    sizes.mesh = __builtin_cpu_is("intel") &&
                 hwloc_bitmap_isequal(cache->cpuset, hwloc_topology_get_topology_cpuset(topology)) != 0;
#endif
  }
  return sizes;
}

}  // namespace

CacheSizes cache_sizes() {
  // No guarded static: a child that another thread forks meanwhile would wait for its guard for ever.
  static constinit std::atomic<const CacheSizes*> known = nullptr;
  if (const CacheSizes* sizes = known.load(std::memory_order_acquire)) return *sizes;
  auto loaded = std::make_unique<const CacheSizes>(load_cache_sizes());
  const CacheSizes* first = nullptr;
  return known.compare_exchange_strong(first, loaded.get(), std::memory_order_acq_rel) ? *loaded.release()
                                                                                       : *first;
}

}  // namespace tutti::core
