#include "base/machine.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>

namespace tutti::test {
namespace {

double quota_with(const std::map<std::string, std::string>& files) {
  const std::string root = testing::TempDir() + "tutti-cgroups-" + std::to_string(getpid());
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }
  const double quota = core::processor_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Machine, FindsTheTightestProcessorQuota) {
  EXPECT_EQ(quota_with({{"/proc/self/cgroup", "0::/pod/job\n"},
                        {"/sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                        {"/sys/fs/cgroup/pod/job/cpu.max", "max 100000\n"}}),
            2.5);
  EXPECT_EQ(quota_with({{"/proc/self/cgroup", "5:memory:/\n4:cpu,cpuacct:/elsewhere\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            0.5);
  EXPECT_TRUE(
      std::isinf(quota_with({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "nonsense"}})));
}

}  // namespace
}  // namespace tutti::test
