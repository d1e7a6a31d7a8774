// What adapters demand and the tcp provider does not, on a wrapper that poses as their providers.
#include <sched.h>
#include <sys/mount.h>

#include <deque>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "net/ofi/adapters.hpp"
#include "support/namespaces.hpp"
#include "support/strict_fabric.hpp"

namespace tutti::test {
namespace {

TEST_F(StrictFabric, LongTransfersUseRmaWhereThereIsAny) {
  for (const std::string pose : {"efa", "verbs", "cxi", "no_rma"})
    members_in_processes(3, [&](Member& self) {
      const strict::Counts& counts = pose_as(pose.c_str());
      self.join();
      EXPECT_THAT(self.fabric->describe(), testing::HasSubstr(pose));
      exchange(self, {(self.rank + 1) % 3, (self.rank + 2) % 3}, {Lane::collectives}, 7'000'003);
      self.meet();
      self.close();
      EXPECT_EQ(counts.bytes_written > 0, pose != "no_rma");
      EXPECT_EQ(counts.open_registrations, 0);
    });
}

TEST_F(StrictFabric, AFabricOfShortMessagesIsRefused) {
  Child([] {
    pose_as("efa");
    setenv("STRICT_FABRIC_ONLY_SHORT", "1", 1);
    EXPECT_THAT([] { open_on_loopback(0, 1, nullptr); },
                testing::ThrowsMessage<core::Error>(testing::HasSubstr("at most 8192 bytes")));
  }).expect_success();
}

TEST_F(StrictFabric, AHostUsesAllItsAdaptersEvenly) {
  for (const char* pose : {"efa", "verbs", "cxi"}) {
    const Shared<std::array<std::atomic<int>, 3>> users;
    members_in_processes(5, [&](Member& self) {
      const strict::Counts& counts = pose_as(pose);
      self.join();
      ++users->at(counts.adapter);
      exchange(self, {(self.rank + 1) % 5, (self.rank + 4) % 5}, {Lane::collectives}, 100'003);
    });
    EXPECT_THAT((std::vector<int>(users->begin(), users->end())), testing::ElementsAre(2, 2, 1)) << pose;
  }
}

TEST_F(StrictFabric, VerbsKeepsToTheAddressesThatPeersCanReach) {
  Child([] {
    const strict::Counts& counts = pose_as("verbs");
    std::vector<std::unique_ptr<Transport>> fabrics;
    for (const int expected : {1, 2, 1}) {
      fabrics.push_back(core::ofi::open_transport({0,
                                                   1,
                                                   "127.0.0.2",
                                                   kFabricKey,
                                                   nullptr,
                                                   nullptr,
                                                   -1,
                                                   {*core::Address::from_literal("127.0.0.3")}}));
      EXPECT_EQ(counts.adapter, expected);
    }
  }).expect_success();
}

// Nodes 0 and 1 are one socket, and nodes 4 and 5 the other.
TEST_F(StrictFabric, ARankTakesTheAdapterThatIsNearest) {
  if (!may_enter_namespaces(CLONE_NEWNS)) GTEST_SKIP() << "this user may not create namespaces";
  Child([] {
    ASSERT_TRUE(enter_namespaces(CLONE_NEWNS));
    ASSERT_EQ(mount("", "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    const auto make_up = [](const std::filesystem::path& root, const char* file,
                            const std::vector<std::pair<const char*, const char*>>& folders) {
      ASSERT_EQ(mount("tmpfs", root.c_str(), "tmpfs", 0, nullptr), 0);
      for (const auto& [folder, text] : folders) {
        std::filesystem::create_directory(root / folder);
        std::ofstream(root / folder / file) << text << '\n';
      }
    };
    const strict::Counts& counts = pose_as("verbs");
    open_on_loopback(0, 1, nullptr);
    make_up("/sys/bus/pci/devices", "numa_node",
            {{"0000:00:00.0", "5"}, {"0000:01:00.0", "0"}, {"0000:02:00.0", "5"}});
    make_up("/sys/devices/system/node", "distance",
            {{"node0", "10 12 32 32"},
             {"node1", "12 10 32 32"},
             {"node4", "32 32 10 12"},
             {"node5", "32 32 12 10"}});
    std::vector<std::unique_ptr<Transport>> fabrics;
    for (const auto& [node, expected] : {std::pair{0, 1}, {1, 1}, {4, 0}, {5, 2}, {4, 0}, {-1, 2}}) {
      fabrics.push_back(open_on_loopback(0, 1, nullptr, kFabricKey, node));
      EXPECT_EQ(counts.adapter, expected) << "on node " << node;
    }
  }).expect_success();
}

TEST_F(StrictFabric, AnEntryWithoutAnAddressIsPassedOver) {
  Child([] {
    pose_as("efa");
    setenv("STRICT_FABRIC_AS_NEW_TCP", "1", 1);
    for (const char* ip : {"127.0.0.1", ""})
      EXPECT_THAT(core::ofi::open_transport({0, 1, ip, kFabricKey, nullptr, nullptr})->describe(),
                  testing::EndsWith("on lo"));
  }).expect_success();
}

TEST_F(StrictFabric, ARankMayFork) {
  Child([] {
    pose_as("efa");
    const auto fabric = open_on_loopback(0, 1, nullptr);
    Child([] {}).expect_success();
  }).expect_success();
}

TEST_F(StrictFabric, EndpointsTakeNearAdaptersAndFillGaps) {
  const std::vector<core::ofi::Adapter> adapters{
      {job_ + "a", 0}, {job_ + "b", 1}, {job_ + "c", 0}, {job_ + "d", 1}};
  std::deque<core::ofi::AdapterClaim> claims;
  const auto claim = [&](int node) { return claims.emplace_back(claim_adapter(adapters, node)).index; };
  // As a launcher that maps ranks by socket would start them.
  EXPECT_EQ((std::vector{claim(0), claim(1), claim(0), claim(1), claim(1)}),
            (std::vector<std::size_t>{0, 1, 2, 3, 1}));
  claims[2] = {};
  EXPECT_EQ((std::vector{claim(-1), claim(-1), claim(-1)}), (std::vector<std::size_t>{2, 0, 2}));
}

}  // namespace
}  // namespace tutti::test
