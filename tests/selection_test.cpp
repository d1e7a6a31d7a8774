#include <gtest/gtest.h>

#include <algorithm>

#include "select/selector.hpp"

namespace tutti::test {
namespace {

using namespace core;

constexpr CacheSizes kCaches{kMiB, 32 * kMiB};

Selector selector_for(int ranks, int processors, std::string_view setting = "", CacheSizes caches = kCaches) {
  return {{ranks, processors, caches, 6 * kMiB}, 0, parse_preferences(setting), Log(LogLevel::off, 0)};
}

std::string name(const Choice& choice) {
  return choice.plan == nullptr
             ? "none"
             : fmt::format("{}/{}", choice.algorithm->name, name_of(choice.plan->outline.route));
}

std::string all_reduce_by(Selector selector, std::size_t bytes) {
  return name(selector.select(Collective::all_reduce, 0, bytes).staged);
}

TEST(Selection, FollowsTheMessageSize) {
  EXPECT_EQ(all_reduce_by(selector_for(8, 8), 8), "one_shot/line");
  EXPECT_EQ(all_reduce_by(selector_for(8, 8), 256), "one_shot/staged");
  EXPECT_EQ(all_reduce_by(selector_for(8, 8), kMiB), "two_shot/staged");
}

TEST(Selection, SavesRoundsWhenRanksOutnumberCores) {
  EXPECT_EQ(all_reduce_by(selector_for(4, 4), 4 * kKiB), "two_shot/staged");
  EXPECT_EQ(all_reduce_by(selector_for(4, 2), 4 * kKiB), "one_shot/staged");
  const auto rounds = [](int processors) {
    return selector_for(4, processors).select(Collective::all_gather, 0, 8 * kMiB).staged.geometry.rounds();
  };
  EXPECT_LT(rounds(2), rounds(4));
}

TEST(Selection, UsesWindowsBeyondTheCache) {
  const auto on_windows = [](std::size_t bytes, CacheSizes caches) {
    return name(selector_for(2, 2, "", caches).select(Collective::all_to_all, 0, bytes).mapped);
  };
  EXPECT_EQ(on_windows(8, kCaches), "none");
  EXPECT_EQ(on_windows(16 * kMiB, kCaches), "direct/window");
  EXPECT_EQ(on_windows(16 * kMiB, {kMiB, kGiB}), "none");
  EXPECT_EQ(name(selector_for(2, 2).select(Collective::all_to_all, 0, 16 * kMiB).mapped_in_place), "none");
}

TEST(Selection, ObeysTheSettingWhereItCan) {
  EXPECT_EQ(all_reduce_by(selector_for(4, 4, "two_shot"), 8), "two_shot/staged");
  EXPECT_EQ(all_reduce_by(selector_for(4, 4, "reduce:two_shot"), 8), "one_shot/line");
  EXPECT_EQ(all_reduce_by(selector_for(4, 4, "two_shot, all_reduce:auto/staged"), 8), "one_shot/staged");
  EXPECT_EQ(all_reduce_by(selector_for(4, 4, "one_shot/line"), kMiB), "one_shot/staged");
  for (const char* setting : {"fast", "barrier:two_shot", "sum:direct", "direct/air", "/"})
    EXPECT_THROW(parse_preferences(setting), Error) << setting;
}

TEST(Lowering, WritesBackAndSwaps) {
  const auto plan_of = [](Collective collective, std::size_t bytes) {
    return *selector_for(3, 3).select(collective, 0, bytes).staged.plan;
  };
  const Plan two_shot = plan_of(Collective::all_reduce, kMiB);
  const Step& sum = *std::ranges::find(two_shot.steps, Action::reduce, &Step::action);
  EXPECT_EQ(two_shot.destinations(sum, 0)[1], two_shot.sources(sum, 0)[1]);

  // What a rank reads on one lap, it writes on the next.
  const Plan all_to_all = plan_of(Collective::all_to_all, kMiB);
  std::vector<Place> read;
  std::vector<Place> written;
  for (const Step& step : all_to_all.steps) {
    if (step.action != Action::copy) continue;
    if (all_to_all.sources(step, 0)[0].space == Space::cell) read.push_back(all_to_all.sources(step, 0)[0]);
    if (all_to_all.destinations(step, 1)[0].space == Space::cell)
      written.push_back(all_to_all.destinations(step, 1)[0]);
  }
  EXPECT_EQ(read.size(), 2U);
  EXPECT_TRUE(std::ranges::is_permutation(read, written));
}

}  // namespace
}  // namespace tutti::test
