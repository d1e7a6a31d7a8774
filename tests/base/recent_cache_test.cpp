#include "base/recent_cache.hpp"

#include <gtest/gtest.h>

#include <memory>

namespace tutti::test {
namespace {

using core::RecentCache;

// With the table's own share, ten of these fill the budget.
constexpr std::size_t kEntryBytes = 1000;
constexpr std::size_t kBudgetOfTen = 10'500;

TEST(RecentCache, KeepsWhatIsInUseWhateverElsePassesThrough) {
  RecentCache<std::uint64_t> cache(kBudgetOfTen);
  for (std::uint64_t key = 0; key < 9; ++key) cache.insert({key, 0}, 100 + key, kEntryBytes);
  for (std::uint64_t turn = 1; turn < 200; ++turn) {
    cache.insert({0, turn}, 0, kEntryBytes);
    for (std::uint64_t key = 0; key < 9; ++key) {
      const std::uint64_t* const value = cache.find({key, 0});
      ASSERT_NE(value, nullptr) << turn << " " << key;
      EXPECT_EQ(*value, 100 + key);
    }
  }
}

TEST(RecentCache, HoldsAtMostTwiceItsBudget) {
  RecentCache<std::shared_ptr<int>> cache(kBudgetOfTen);
  const auto counted = std::make_shared<int>();
  for (std::uint64_t key = 0; key < 100; ++key) cache.insert({key, key}, counted, kEntryBytes);
  EXPECT_EQ(counted.use_count(), 21);
  EXPECT_EQ(cache.find({0, 0}), nullptr);
  ASSERT_NE(cache.find({99, 99}), nullptr);
  cache.clear();
  EXPECT_EQ(cache.find({99, 99}), nullptr);
  EXPECT_EQ(counted.use_count(), 1);
}

}  // namespace
}  // namespace tutti::test
