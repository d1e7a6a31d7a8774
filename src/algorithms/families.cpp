#include "algorithms/families.hpp"

#include <algorithm>
#include <array>

#include "algorithms/binomial.hpp"
#include "algorithms/bruck.hpp"
#include "algorithms/double_tree.hpp"
#include "algorithms/hypercube.hpp"
#include "algorithms/mesh.hpp"
#include "algorithms/nhr.hpp"
#include "algorithms/pairwise.hpp"
#include "algorithms/ring.hpp"

namespace tutti::core {

std::span<const Family> families() {
  static constexpr auto kCatalogue = std::to_array<Family>({
      {"mesh", mesh_reduce_scatter, mesh_all_gather, mesh_all_reduce},
      {"one_shot", mesh_reduce_scatter, mesh_all_gather, mesh_all_reduce, Slicing::never},
      {"two_shot", mesh_reduce_scatter, mesh_all_gather, mesh_all_reduce, Slicing::always},
      {"star", mesh_reduce_scatter, mesh_all_gather, nullptr, Slicing::never},
      // Relaying an all-to-all round a ring would multiply its bytes, and its schedule, by half the ranks.
      {"ring", ring_reduce_scatter, ring_all_gather, nullptr, Slicing::either, pairwise_reduce_scatter},
      {"pairwise", pairwise_reduce_scatter, pairwise_all_gather},
      {"halving_doubling", halving_reduce_scatter, doubling_all_gather, halving_doubling_all_reduce},
      {"recursive_doubling", halving_reduce_scatter, doubling_all_gather, doubling_all_reduce,
       Slicing::never},
      {"nhr", nhr_reduce_scatter, nhr_all_gather},
      {"bruck", bruck_reduce_scatter, bruck_all_gather},
      {"binomial", binomial_reduce_scatter, binomial_all_gather},
      {"double_tree", binomial_reduce_scatter, binomial_all_gather, double_tree_all_reduce},
  });
  return kCatalogue;
}

const Family* find_family(std::string_view name) {
  const auto family = std::ranges::find(families(), name, &Family::name);
  return family == families().end() ? nullptr : &*family;
}

}  // namespace tutti::core
