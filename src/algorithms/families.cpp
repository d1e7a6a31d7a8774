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
      {"mesh", &kMeshReduceScatter, &kMeshAllGather, {&kOneShot}},
      {"one_shot", &kMeshReduceScatter, &kMeshAllGather, {&kOneShot}, Slicing::never},
      {"two_shot", &kMeshReduceScatter, &kMeshAllGather, {&kOneShot}, Slicing::always},
      {"star", &kMeshReduceScatter, &kMeshAllGather, {}, Slicing::never},
      // Relaying an all-to-all round a ring would multiply its bytes, and its steps, by half the ranks.
      {"ring", &kRingReduceScatter, &kRingAllGather, {}, Slicing::either, &kPairwiseReduceScatter},
      {"pairwise", &kPairwiseReduceScatter, &kPairwiseAllGather},
      {"halving_doubling", &kHalvingReduceScatter, &kDoublingAllGather, {&kFoldAndHalve, &kDoubleAndUnfold}},
      {"recursive_doubling",
       &kHalvingReduceScatter,
       &kDoublingAllGather,
       {&kFoldAndDouble, &kUnfold},
       Slicing::never},
      {"nhr", &kNhrReduceScatter, &kNhrAllGather},
      {"bruck", &kBruckReduceScatter, &kBruckAllGather},
      // In a binomial all-to-all, one member could have to relay a quarter of all blocks.
      {"binomial", &kBinomialReduceScatter, &kBinomialAllGather, {}, Slicing::either, &kBruckReduceScatter},
      {"double_tree",
       &kBinomialReduceScatter,
       &kBinomialAllGather,
       {&kDoubleTreeUp, &kDoubleTreeDown},
       Slicing::either,
       &kBruckReduceScatter},
  });
  return kCatalogue;
}

const Family* find_family(std::string_view name) {
  const auto family = std::ranges::find(families(), name, &Family::name);
  return family == families().end() ? nullptr : &*family;
}

}  // namespace tutti::core
