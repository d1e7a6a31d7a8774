#include <hwloc.h>

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <atomic>
#include <bitset>
#include <memory>
#include <utility>

#include "base/machine.hpp"
#include "base/numbers.hpp"

namespace tutti::core {
namespace {

Domains domains_of(hwloc_topology_t topology, hwloc_obj_t processor) {
  const auto number_of = [&](hwloc_obj_type_t type) {
    const hwloc_obj* const above = hwloc_get_ancestor_obj_by_type(topology, type, processor);
    return static_cast<std::int16_t>(above == nullptr ? 0 : above->logical_index);
  };
  Domains domains;
  domains[DomainKind::socket] = number_of(HWLOC_OBJ_PACKAGE);
  domains[DomainKind::cache] = number_of(HWLOC_OBJ_L3CACHE);
  domains[DomainKind::node] = static_cast<std::int16_t>(hwloc_bitmap_first(processor->nodeset));
  return domains;
}

MachineMap load_machine_map() {
  // Typical of current servers, for kernels that do not tell.
  MachineMap map{.caches = {.per_core = kMiB, .shared = 32 * kMiB}};
  CacheSizes& sizes = map.caches;
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return map;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  // One would move the calling thread to every processor in turn, and the other would call X servers.
  for (const char* component : {"x86", "gl"})
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // Sub-NUMA clusters hang on these.
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  // The answer must not depend on the processors that this rank was given.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(topology) != 0) return map;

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

  const bool is_synthetic =
      hwloc_obj_get_info_by_name(hwloc_get_root_obj(topology), "SyntheticDescription") != nullptr;
  for (hwloc_obj_t processor = nullptr;
       (processor = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, processor)) != nullptr;) {
    const unsigned number = is_synthetic ? processor->logical_index : processor->os_index;
    if (number >= map.processors.size()) continue;
    map.processors[number] = domains_of(topology, processor);
    map.posed_processors += is_synthetic ? 1 : 0;
  }
  map.has_several_nodes = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE) > 1;
  return map;
}

}  // namespace

const MachineMap& machine_map() {
  // No guarded static: a child that another thread forks meanwhile would wait for its guard for ever.
  static constinit std::atomic<const MachineMap*> known = nullptr;
  if (const MachineMap* map = known.load(std::memory_order_acquire)) return *map;
  auto loaded = std::make_unique<const MachineMap>(load_machine_map());
  const MachineMap* first = nullptr;
  return known.compare_exchange_strong(first, loaded.get(), std::memory_order_acq_rel) ? *loaded.release()
                                                                                       : *first;
}

Domains MachineMap::domains_of(const cpu_set_t& allowed, int rank, int ranks) const {
  const int shares = std::clamp(posed_processors, 1, ranks);
  std::optional<Domains> common;
  for (int processor = 0; processor < std::ssize(processors); ++processor) {
    const bool is_own = posed_processors == 0 ? CPU_ISSET(processor, &allowed)
                                              : processor < posed_processors &&
                                                    processor * shares / posed_processors == rank % shares;
    if (!is_own) continue;
    if (!common) common = processors[processor];
    for (const DomainKind kind : kDomainKinds)
      if ((*common)[kind] != processors[processor][kind]) (*common)[kind] = kSeveralDomains;
  }
  return common.value_or(Domains());
}

// hwloc could do this too, but only in a process that has loaded the topology.
void prefer_node(std::span<std::byte> memory, int node) {
  std::bitset<CPU_SETSIZE> nodes;
  if (node < 0 || std::cmp_greater_equal(node, nodes.size() - 1)) return;
  nodes.set(node);
  syscall(SYS_mbind, memory.data(), memory.size(), MPOL_PREFERRED, &nodes, nodes.size(), 0);
}

}  // namespace tutti::core
