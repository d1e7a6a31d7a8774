#include "cli/common/cores.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace tutti::test {
namespace {

using testing::ElementsAre;

// The first hardware thread of each core in each rank's share. Core c has threads c and c + 100.
std::vector<std::string> shares(const std::vector<int>& cores_per_node, int ranks) {
  std::vector<cli::Cores> nodes;
  unsigned next = 0;
  for (const int cores : cores_per_node) {
    nodes.emplace_back();
    for (int core = 0; core < cores; ++core, ++next) nodes.back().push_back({next, next + 100});
  }
  std::vector<std::string> texts;
  for (const cli::Cores& share : cli::share_cores(nodes, ranks)) {
    std::string& text = texts.emplace_back();
    for (const cli::Core& core : share) text += (text.empty() ? "" : " ") + std::to_string(core.front());
  }
  return texts;
}

TEST(Cores, AreSharedEquallyWithinNodes) {
  EXPECT_THAT(shares({4, 4}, 4), ElementsAre("0 1", "2 3", "4 5", "6 7"));
  EXPECT_THAT(shares({4, 4}, 3), ElementsAre("0 1", "2 3", "4 5"));
  EXPECT_THAT(shares({3, 3}, 3), ElementsAre("0", "1", "3"));
  EXPECT_THAT(shares({6, 1}, 2), ElementsAre("0 1 2", "3 4 5"));
}

TEST(Cores, ComeInWholeNodesToFewRanks) {
  EXPECT_THAT(shares({2, 2}, 1), ElementsAre("0 1 2 3"));
  EXPECT_THAT(shares({2, 2, 2, 2}, 2), ElementsAre("0 1 2 3", "4 5 6 7"));
}

TEST(Cores, AreSplitIntoThreadsAndThenSharedByManyRanks) {
  EXPECT_THAT(shares({2}, 3), ElementsAre("0", "1", "100"));
  EXPECT_THAT(shares({2}, 6), ElementsAre("0", "1", "100", "101", "0", "1"));
}

TEST(Cores, AreReadFromHwloc) {
  setenv("HWLOC_SYNTHETIC", "package:2 numa:1 core:2 pu:2", 1);
  const std::vector<cli::Cores> nodes = cli::allowed_cores();
  unsetenv("HWLOC_SYNTHETIC");
  EXPECT_EQ(nodes, (std::vector<cli::Cores>{{{0, 1}, {2, 3}}, {{4, 5}, {6, 7}}}));
}

}  // namespace
}  // namespace tutti::test
