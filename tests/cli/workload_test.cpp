#include "cli/bench/workload.hpp"

#include <gtest/gtest.h>

namespace tutti::test {
namespace {

// The benchmark's verification must be able to fail.
TEST(Workload, CountsWrongStaleAndMissingResults) {
  constexpr std::size_t kCount = 3000;
  const cli::Task task{.count = kCount};
  std::vector<std::byte> in(task.bytes());
  std::vector<std::byte> out(task.bytes());
  cli::Workload data(task, 0, in.data(), out.data());

  data.write_input();
  std::ranges::copy(in, out.begin());
  EXPECT_EQ(data.count_wrong(), 0U);
  out.back() ^= std::byte{1};
  EXPECT_EQ(data.count_wrong(), 1U);
  data.write_input();
  EXPECT_GT(data.count_wrong(), kCount * 9 / 10);
  data.spoil_output();
  EXPECT_EQ(data.count_wrong(), kCount);
}

}  // namespace
}  // namespace tutti::test
