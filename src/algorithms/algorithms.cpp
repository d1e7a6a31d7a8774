#include "algorithms/algorithms.hpp"

#include <array>

namespace tutti::core {

std::span<const Algorithm> algorithms() {
  using enum Collective;
  static constexpr auto kCatalogue = std::to_array<Algorithm>({
      {"one_shot", all_reduce, direct, false},
      {"two_shot", all_reduce, two_shot, true},
      {"one_shot", reduce, direct, true},
      {"two_shot", reduce, two_shot, true},
      {"direct", broadcast, direct, true},
      {"direct", reduce_scatter, direct, true},
      {"direct", all_gather, direct, true},
      {"direct", gather, direct, true},
      {"direct", scatter, direct, true},
      {"direct", all_to_all, direct, false},
      {"direct", barrier, direct_barrier, true},
  });
  return kCatalogue;
}

}  // namespace tutti::core
