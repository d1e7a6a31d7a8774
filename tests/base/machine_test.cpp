#include "base/machine.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/text.hpp"
#include "shm/peer_info.hpp"

namespace tutti::test {
namespace {

double quota_with(const std::map<std::string, std::string>& files) {
  const std::string root = testing::TempDir() + "tutti-cgroups-" + std::to_string(getpid());
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }
  const double quota = core::processor_quota(root).processors;
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Machine, FindsTheCachesThatTheKernelLists) {
  const core::CacheSizes caches = core::cache_sizes();
  for (int index = 0; index < 4; ++index) {
    const std::string cache = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    const auto level = core::parse_integer(core::read_text_file(cache + "/level"));
    const auto bytes = core::parse_bytes(core::read_text_file(cache + "/size"));
    if (!bytes || (level != 2 && level != 3)) continue;
    EXPECT_EQ(level == 2 ? caches.per_core : caches.shared, *bytes);
  }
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

TEST(Machine, NamesTheGroupThatSetsTheQuota) {
  const std::filesystem::path root = testing::TempDir() + "tutti-groups-" + std::to_string(getpid());
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  const auto group_of = [&](const std::string& path) {
    write("proc/self/cgroup", "0::" + path);
    return core::processor_quota(root).group;
  };
  write("sys/fs/cgroup/a/cpu.max", "400000 100000");
  write("sys/fs/cgroup/a/two/cpu.max", "400000 100000");
  write("sys/fs/cgroup/b/cpu.max", "400000 100000");
  EXPECT_EQ(group_of("/a/one"), group_of("/a/two"));
  EXPECT_NE(group_of("/a/one"), group_of("/b/one"));
  std::filesystem::remove_all(root);
}

TEST(Machine, AddsUpTheQuotasOfDistinctGroups) {
  const auto processors = [](int groups, double quota, int cores) {
    std::vector<core::PeerInfo> peer_infos(7);
    std::vector<const core::PeerInfo*> pointers;
    for (core::PeerInfo& peer_info : peer_infos) {
      peer_info.rank = static_cast<int>(pointers.size());
      peer_info.quota_group = peer_info.rank % groups;
      peer_info.processor_quota = quota;
      peer_info.share_of_processor = 1;
      for (int core = 0; core < cores; ++core) CPU_SET(core, &peer_info.processors);
      pointers.push_back(&peer_info);
    }
    return core::topology_of(pointers, {}).processors;
  };
  EXPECT_EQ(processors(1, 4, 64), 4);
  EXPECT_EQ(processors(7, 4, 64), 7);
  EXPECT_EQ(processors(3, 1.5, 64), 5);
  EXPECT_EQ(processors(7, 4, 3), 3);
  EXPECT_EQ(processors(1, INFINITY, 6), 6);
}

}  // namespace
}  // namespace tutti::test
