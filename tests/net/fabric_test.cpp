// Links over libfabric: what they carry, and what they do when a peer is idle, dead or a stranger.
#include <unistd.h>

#include <csignal>
#include <numeric>

#include "net/ofi/frame.hpp"
#include "support/fabric_job.hpp"

namespace tutti::test {
namespace {

using core::kGiB;
using core::kMiB;
using core::ofi::kWindowBytes;
using FabricLinks = FabricTest;

const std::vector<Lane> kBothLanes{Lane::collectives, Lane::messages};

std::vector<int> others(const Member& self, int ranks) {
  std::vector<int> peers(ranks);
  std::iota(peers.begin(), peers.end(), 0);
  std::erase(peers, self.rank);
  return peers;
}

void expect_prompt_close(Member& self) {
  const auto start = Clock::now();
  self.close();
  EXPECT_LT(Clock::now() - start, kPromptly);
}

TEST_F(FabricLinks, AllPeersSendAtOnceOnBothLanes) {
  for (const int ranks : {2, 3, 7})
    members_in_processes(ranks, [](Member& self) {
      self.join();
      EXPECT_THAT(self.fabric->describe(), testing::HasSubstr(std::getenv("FI_PROVIDER")));
      exchange(self, others(self, self.ranks), kBothLanes, 5 * kMiB + 13);
    });
}

TEST_F(FabricLinks, ThreadsUseDifferentLinksOfManyFabrics) {
  members_in_threads(3, [](Member& self) {
    self.join();
    std::vector<std::jthread> users;
    for (const int peer : others(self, self.ranks))
      for (const Lane lane : kBothLanes)
        users.emplace_back([&, peer, lane] { exchange(self, {peer}, {lane}, 3 * kMiB + 1); });
  });
}

TEST_F(FabricLinks, CarryMoreThanFourGiB) {
  if (kSanitized) GTEST_SKIP() << "too slow under a sanitizer";
  members_in_processes(2, [](Member& self) {
    self.join();
    constexpr std::size_t kBytes = 4 * kGiB + 3 * kMiB + 5;
    (self.rank == 0 ? Flow::to(self, 1, kBytes) : Flow::from(self, 0, kBytes)).finish();
    self.meet();
  });
}

TEST_F(FabricLinks, AbsentReadersStallNoOtherLink) {
  members_in_processes(5, [](Member& self) {
    self.join();
    constexpr std::size_t kBytes = 2 * kWindowBytes + 3;
    const std::vector<int> peers = self.rank == 0 ? others(self, self.ranks) : std::vector{0};
    if (self.rank == 0) {
      self.meet();
      exchange(self, peers, {Lane::collectives}, 3 * kMiB + 1);
      self.meet();
      for (const int peer : peers) Flow::from(self, peer, kBytes, Lane::messages).finish();
      return;
    }
    Flow unread = Flow::to(self, 0, kBytes, Lane::messages);
    // Between them, these writers send more frames than the reader has chunks.
    until([&] { return unread.step(self.rank == 1 ? 997 : 100'003), unread.moved() >= kWindowBytes; });
    until([&] { return self.link(0, Lane::messages).drained(); });
    self.meet();
    exchange(self, peers, {Lane::collectives}, 3 * kMiB + 1);
    unread.step();
    EXPECT_EQ(unread.moved(), kWindowBytes);
    self.meet();
    unread.finish();
    until([&] { return self.link(0, Lane::messages).drained(); });
  });
}

TEST_F(FabricLinks, DrainedBytesOutliveTheirWriter) {
  for (const std::size_t bytes : {3, 900'001})
    members_in_processes(
        2,
        [&](Member& self) {
          self.join();
          if (self.rank == 1) {
            Flow::to(self, 0, bytes).finish();
            until([&] { return self.link(0).drained(); });
            self.meet();
            pause();
          }
          self.meet();
          self.signal(1, SIGKILL);
          EXPECT_TRUE(self.link(1).may_deliver());
          Flow::from(self, 1, bytes).finish();
          EXPECT_FALSE(self.link(1).may_deliver());
        },
        1);
}

TEST_F(FabricLinks, AreNotDrainedUntilThePeerHasTheBytes) {
  members_in_processes(2, [](Member& self) {
    self.join();
    exchange(self, {1 - self.rank}, {Lane::collectives}, 1);
    self.meet();
    self.stop_serving();
    self.meet();
    if (self.rank == 1) {
      self.meet();
      Flow::from(self, 0, 3).finish();
      return;
    }
    Flow::to(self, 1, 3).finish();
    keep_trying(200ms, [&] { ASSERT_FALSE(self.link(1).drained()); });
    self.meet();
    until([&] { return self.link(1).drained(); });
  });
}

TEST_F(FabricLinks, AWriteNeedsNoFurtherCallOfItsWriter) {
  const std::vector<std::pair<const char*, const char*>> limits{{"FI_OFI_RXM_EAGER_LIMIT", "16384"},
                                                                {"FI_OFI_RXM_EAGER_LIMIT", "40001"},
                                                                {"FI_OFI_RXM_EAGER_LIMIT", "1000000"},
                                                                {"FI_OFI_RXM_BUFFER_SIZE", "8192"},
                                                                {"FI_OFI_RXM_BUFFER_SIZE", "65536"}};
  for (const auto& limit : limits)
    members_in_processes(2, [&](Member& self) {
      setenv(limit.first, limit.second, 1);
      // A send above the limit then needs a rendezvous.
      setenv("FI_OFI_RXM_SAR_LIMIT", "1", 1);
      setenv("FI_OFI_RXM_ENABLE_PASSTHRU", "0", 1);
      // From libfabric 1.18 on, tcp runs without it unless asked.
      setenv("FI_PROVIDER", "tcp;ofi_rxm", 1);
      self.join();
      EXPECT_THAT(self.fabric->describe(), testing::HasSubstr("ofi_rxm"));
      exchange(self, {1 - self.rank}, {Lane::collectives}, 1);
      self.meet();
      self.stop_serving();
      constexpr std::size_t kBytes = 200'003;
      (self.rank == 0 ? Flow::to(self, 1, kBytes) : Flow::from(self, 0, kBytes)).finish();
      self.meet();
    });
}

TEST_F(FabricLinks, AClosedPeerIsAFaultOnceItsBytesAreRead) {
  members_in_processes(2, [](Member& self) {
    self.join();
    if (self.rank == 1) {
      Flow::to(self, 0, 1001).finish();
      self.close();
      return self.meet();
    }
    self.meet();
    until([&] { return self.link(1).may_deliver(); });
    EXPECT_EQ(self.link(1).fault(), "");
    Flow::from(self, 1, 1001).finish();
    until([&] { return self.link(1).may_deliver(), !self.link(1).fault().empty(); });
    EXPECT_THAT(self.link(1).fault(), testing::HasSubstr("closed"));
    EXPECT_FALSE(Flow::to(self, 1, 1).step());
  });
}

// Ranks 3 and 4 are stopped in the middle of their streams, and later killed.
TEST_F(FabricLinks, FrozenAndKilledPeersBreakNoOtherLink) {
  constexpr int kSurvivors = 3;
  const auto body = [](Member& self) {
    self.join();
    std::vector<Flow> doomed;
    for (const int peer : others(self, self.ranks))
      if ((peer < kSurvivors) != (self.rank < kSurvivors))
        for (const Lane lane : kBothLanes)
          doomed.insert(doomed.end(),
                        {Flow::to(self, peer, 99 * kGiB, lane), Flow::from(self, peer, 99 * kGiB, lane)});
    const auto push = [&] {
      for (Flow& flow : doomed) flow.step();
    };
    until(
        [&] { return push(), std::ranges::all_of(doomed, [](Flow& flow) { return flow.moved() > kMiB; }); });
    if (self.rank >= kSurvivors) until([&] { return push(), false; });

    for (const int number : {SIGSTOP, SIGKILL}) {
      // This also waits until all survivors have got here.
      exchange(self, others(self, kSurvivors), {Lane::messages}, 1);
      if (self.rank == 0)
        for (const int peer : {3, 4}) self.signal(peer, number);
      exchange(self, others(self, kSurvivors), {Lane::messages}, 1);
      keep_trying(200ms, push);
      exchange(self, others(self, kSurvivors), kBothLanes, 3 * kMiB + 7);
    }
    expect_prompt_close(self);
  };
  members_in_processes(5, body, kSurvivors);
}

TEST_F(FabricLinks, AFailedSendIsAFault) {
  const auto body = [](Member& self) {
    self.join();
    exchange(self, {1 - self.rank}, {Lane::collectives}, 1);
    self.meet();
    if (self.rank == 1) pause();
    self.stop_serving();
    self.signal(1, SIGKILL);
    Flow flow = Flow::to(self, 1, kGiB);
    until([&] { return flow.step(), !self.link(1).fault().empty(); });
    EXPECT_THAT(self.link(1).fault(), testing::HasSubstr("could not send"));
    EXPECT_FALSE(self.link(1).drained());
    expect_prompt_close(self);
  };
  members_in_processes(2, body, 1);
}

TEST_F(FabricLinks, TrafficWithAWrongKeyIsDropped) {
  members_in_processes(3, [](Member& self) {
    const bool unreached = self.rank == 2;
    self.join(unreached ? kFabricKey ^ (std::uint64_t{1} << 63) : kFabricKey);
    if (unreached) {
      // More frames than the receiver has chunks.
      Flow flow = Flow::to(self, 0, 500'000);
      until([&] { return flow.step(4999); });
      keep_trying(300ms, [&] { ASSERT_FALSE(self.link(0).drained()); });
    }
    self.meet();
    if (!unreached) {
      exchange(self, {1 - self.rank}, kBothLanes, 2 * kMiB + 1);
      EXPECT_FALSE(self.link(2).may_deliver());
      EXPECT_EQ(self.link(2).fault(), "");
    }
  });
}

}  // namespace
}  // namespace tutti::test
