#include "cli/common/cores.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>

#include "base/error.hpp"

namespace tutti::cli {
namespace {

std::size_t count_shares(const std::vector<Cores>& nodes, std::size_t cores_per_share) {
  std::size_t shares = 0;
  for (const Cores& node : nodes) shares += node.size() / cores_per_share;
  return shares;
}

// Every core's first thread comes before any second one, so that few ranks share a core.
Cores split_into_threads(const Cores& cores) {
  Cores threads;
  for (std::size_t index = 0, before = 1; before != threads.size(); ++index) {
    before = threads.size();
    for (const Core& core : cores)
      if (index < core.size()) threads.push_back({core[index]});
  }
  return threads;
}

// The most cores that at least `parts` disjoint runs within the nodes can each have.
std::size_t longest_run(const std::vector<Cores>& nodes, std::size_t parts) {
  std::size_t length = 1;
  while (count_shares(nodes, length + 1) >= parts) ++length;
  return length;
}

// Spreads the runs over the nodes, and returns them in the order of the nodes.
std::vector<Cores> take_runs(const std::vector<Cores>& nodes, std::size_t parts, std::size_t length) {
  std::vector<std::size_t> taken(nodes.size());
  for (std::size_t node = 0, left = parts; left > 0; node = (node + 1) % nodes.size()) {
    if ((taken[node] + 1) * length > nodes[node].size()) continue;
    ++taken[node];
    --left;
  }
  std::vector<Cores> runs;
  for (std::size_t node = 0; node < nodes.size(); ++node)
    for (std::size_t run = 0; run < taken[node]; ++run)
      runs.emplace_back(&nodes[node][run * length], &nodes[node][run * length] + length);
  return runs;
}

}  // namespace

std::vector<Cores> allowed_cores() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) core::fail_system("read the processor topology");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> allowed(hwloc_bitmap_alloc(),
                                                                          hwloc_bitmap_free);
  // Its display probe would connect to X servers.
  hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "gl");
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_THREAD) != 0)
    core::fail_system("read the processor topology");

  std::map<int, std::map<unsigned, Core>> by_node;
  for (hwloc_obj_t thread = nullptr;
       (thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread)) != nullptr;) {
    if (hwloc_bitmap_isset(allowed.get(), thread->os_index) == 0) continue;
    const hwloc_obj* parent = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    by_node[hwloc_bitmap_first(thread->nodeset)][(parent != nullptr ? parent : thread)->logical_index]
        .push_back(thread->os_index);
  }
  std::vector<Cores> nodes;
  for (const auto& [node, cores] : by_node) {
    nodes.emplace_back();
    for (const auto& [index, threads] : cores) nodes.back().push_back(threads);
  }
  if (nodes.empty()) core::fail(TUTTI_SYSTEM_ERROR, "hwloc finds no processor that this process may use");
  return nodes;
}

std::vector<Cores> cores_to_bind_to() {
  std::map<std::string, std::string> hidden;
  for (const char* name : {"HWLOC_SYNTHETIC", "HWLOC_XMLFILE"})
    if (const char* value = std::getenv(name)) hidden.emplace(name, value);
  for (const auto& [name, value] : hidden) unsetenv(name.c_str());
  std::vector<Cores> cores = allowed_cores();
  for (const auto& [name, value] : hidden) setenv(name.c_str(), value.c_str(), 1);
  return cores;
}

std::vector<Cores> share_cores(std::vector<Cores> nodes, int ranks) {
  const auto wanted = static_cast<std::size_t>(ranks);
  if (count_shares(nodes, 1) < wanted) std::ranges::transform(nodes, nodes.begin(), split_into_threads);
  const std::size_t distinct = std::min(wanted, count_shares(nodes, 1));

  // Nodes of unequal size may be best used with fewer runs per rank than there are nodes for.
  std::size_t runs_per_share = 1;
  for (std::size_t runs = 2; runs * distinct <= nodes.size(); ++runs)
    if (runs * longest_run(nodes, runs * distinct) >
        runs_per_share * longest_run(nodes, runs_per_share * distinct))
      runs_per_share = runs;
  const std::size_t parts = runs_per_share * distinct;
  const std::vector<Cores> runs = take_runs(nodes, parts, longest_run(nodes, parts));

  std::vector<Cores> shares(wanted);
  for (std::size_t rank = 0; rank < wanted; ++rank) {
    for (std::size_t part = 0; part < runs_per_share; ++part) {
      const Cores& run = runs[rank % distinct * runs_per_share + part];
      shares[rank].insert(shares[rank].end(), run.begin(), run.end());
    }
  }
  return shares;
}

}  // namespace tutti::cli
