#include <set>
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

// Around the sizes of an envelope and of a chunk, and several times the pool.
constexpr std::array<std::size_t, 8> kCounts{0, 1, 8, 9, 8192, 8193, 50'001, 1'200'001};

TEST(Messages, ArriveAtEverySize) {
  on_ranks(3, [](Comm& comm) {
    for (const std::size_t count : kCounts) {
      Words data = words_of(comm.rank(), count);
      if (comm.rank() > 0) comm.recv(data, comm.rank() - 1, 7);
      if (comm.rank() < 2) comm.send(data, comm.rank() + 1, 7);
      EXPECT_TRUE(same(data, words_of(0, count)));
    }
  });
}

TEST(Messages, KeepTheirOrderWithinATag) {
  on_ranks(2, [](Comm& comm) {
    if (comm.rank() == 1) std::this_thread::sleep_for(20ms);
    for (std::size_t index = 0; index < 300; ++index) {
      const Words wanted = words_of(0, kCounts[index % 7], index);
      Words data(wanted.size());
      if (comm.rank() == 0)
        comm.send(wanted, 1);
      else
        comm.recv(data, 0);
      ASSERT_TRUE(comm.rank() == 0 || same(data, wanted));
    }
  });
}

TEST(Messages, KeepTheOrderOfTheirCallsAcrossStreams) {
  on_ranks(2, [](Comm& comm) {
    const Stream stream;
    // The sender has long left when the receiver's stream wakes.
    stream.callback([&] { std::this_thread::sleep_for(30ms + comm.rank() * 100ms); });
    std::array first{comm.rank() == 0 ? 1 : 0};
    std::array second{comm.rank() == 0 ? 2 : 0};
    comm.rank() == 0 ? comm.on(stream).send(first, 1) : comm.on(stream).recv(first, TUTTI_ANY_SOURCE);
    comm.rank() == 0 ? comm.send(second, 1) : comm.recv(second, 0);
    stream.synchronize();
    EXPECT_EQ(first[0], 1);
    EXPECT_EQ(second[0], 2);
  });
}

TEST(Messages, MatchTagsOutOfOrder) {
  on_ranks(2, [](Comm& comm) {
    constexpr int kTags = 70;
    std::vector<Words> all(kTags);
    for (int tag = 0; tag < kTags; ++tag) all[tag] = words_of(tag, kCounts[tag % 7]);
    if (comm.rank() == 0) {
      Group group;
      for (int tag = 0; tag < kTags; ++tag) comm.send(all[tag], 1, tag);
      return group.end();
    }
    for (int tag = kTags - 1; tag >= 0; --tag) {
      Words data(all[tag].size());
      comm.recv(data, 0, tag);
      EXPECT_TRUE(same(data, all[tag]));
    }
  });
}

TEST(Messages, ComeFromAnySourceEvenAfterItsSenderLeft) {
  for (const std::size_t count : {3, 50'001}) {
    on_ranks(5, [&](Comm& comm) {
      if (comm.rank() != 2) {
        std::this_thread::sleep_for(comm.rank() * 40ms);
        const Words own = words_of(comm.rank(), count);
        return comm.send(own, 2, 5);
      }
      std::set<int> senders;
      for (int message = 0; message < 4; ++message) {
        Words data(count);
        int sender = -1;
        comm.recv(data, TUTTI_ANY_SOURCE, 5, &sender);
        EXPECT_TRUE(same(data, words_of(sender, count)));
        senders.insert(sender);
      }
      EXPECT_THAT(senders, testing::ElementsAre(0, 1, 3, 4));
    });
  }
}

TEST(Messages, GoToOneself) {
  const Comm comm(create_id(), 0, 1);
  for (const std::size_t count : kCounts) {
    Words data = words_of(3, count);
    comm.send(data, 0);
    std::ranges::fill(data, 0);
    comm.recv(data, TUTTI_ANY_SOURCE);
    EXPECT_TRUE(same(data, words_of(3, count)));
  }
}

TEST(Messages, InAGroupCannotBlockEachOther) {
  on_ranks(5,
           [](Comm& comm) {
             constexpr std::size_t kCount = 200'003;
             const Words in = words_of(comm.rank(), kCount * comm.size());
             std::vector<Words> out(comm.size(), Words(kCount));
             std::array sum{1};
             Group group;
             // Sends first on every rank, with the collective first on some and last on others.
             if (comm.rank() % 2 == 0) comm.all_reduce(sum);
             for (int peer = 0; peer < comm.size(); ++peer)
               comm.send(std::span(in).subspan(peer * kCount, kCount), peer);
             for (int peer = 0; peer < comm.size(); ++peer) comm.recv(out[peer], peer);
             if (comm.rank() % 2 == 1) comm.all_reduce(sum);
             group.end();
             EXPECT_EQ(sum[0], comm.size());
             for (int peer = 0; peer < comm.size(); ++peer)
               EXPECT_TRUE(same(out[peer], words_of(peer, kCount, comm.rank() * kCount)));
           },
           {.staging_bytes = 1 << 20});
}

TEST(Messages, MayBeSentAndReceivedByManyThreads) {
  on_ranks(2, [](Comm& comm) {
    std::array<std::jthread, 4> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads[thread] = std::jthread([&comm, thread] {
        for (std::size_t index = 0; index < 40; ++index) {
          const Words wanted = words_of(thread, kCounts[index % 7], index);
          Words data(wanted.size());
          if (comm.rank() == thread % 2)
            comm.send(wanted, 1 - comm.rank(), thread);
          else
            comm.recv(data, 1 - comm.rank(), thread);
          EXPECT_TRUE(comm.rank() == thread % 2 || same(data, wanted));
        }
      });
    }
    expect_collectives(comm, 1000);
  });
}

}  // namespace
}  // namespace tutti::test
