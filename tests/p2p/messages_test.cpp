#include <numeric>
#include <random>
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

// If each cost as much as there are others, these would take minutes.
constexpr int kManyMessages = kSanitized ? 2'000 : 60'000;

std::vector<int> shuffled_tags(int count, unsigned seed) {
  std::vector<int> tags(count);
  std::iota(tags.begin(), tags.end(), 0);
  std::ranges::shuffle(tags, std::mt19937(seed));
  return tags;
}

// Each rank sends to the next, and every tag has a part of the buffers.
struct Ring {
  Ring(const Comm& comm, int tags, std::size_t words)
      : next((comm.rank() + 1) % comm.size()),
        previous((comm.rank() + comm.size() - 1) % comm.size()),
        length(words),
        sent(words_of(comm.rank(), tags * words)),
        received(sent.size()) {}
  std::span<const Word> out(int tag) const { return std::span(sent).subspan(tag * length, length); }
  std::span<Word> in(int tag) { return std::span(received).subspan(tag * length, length); }
  testing::AssertionResult is_right() const { return same(received, words_of(previous, sent.size())); }

  int next;
  int previous;
  std::size_t length;
  Words sent;
  Words received;
};

TEST(Messages, FillAGroupWithTagsInAnyOrder) {
  on_ranks(3, [](Comm& comm) {
    // The longer ones soon use up the chunks, and are then offered.
    for (const std::size_t words : {1, 20}) {
      Ring ring(comm, kManyMessages, words);
      Group group;
      for (const int tag : shuffled_tags(kManyMessages, 1)) comm.send(ring.out(tag), ring.next, tag);
      for (const int tag : shuffled_tags(kManyMessages, 2))
        comm.recv(ring.in(tag), tag % 3 == 0 ? TUTTI_ANY_SOURCE : ring.previous, tag);
      group.end();
      EXPECT_TRUE(ring.is_right());
    }
  });
}

TEST(Messages, KeepTheirOrderInALongGroupWithFewTags) {
  on_ranks(2, [](Comm& comm) {
    Ring ring(comm, kManyMessages, 9);
    Group group;
    for (int index = 0; index < kManyMessages; ++index)
      comm.recv(ring.in(index), index % 5 < 2 ? TUTTI_ANY_SOURCE : ring.previous, index % 3);
    for (int tag = 3; tag-- > 0;)
      for (int index = tag; index < kManyMessages; index += 3) comm.send(ring.out(index), ring.next, tag);
    group.end();
    EXPECT_TRUE(ring.is_right());
  });
}

TEST(Messages, ArriveInNumbersBeforeTheirReceives) {
  on_ranks(2, [](Comm& comm) {
    Ring ring(comm, kManyMessages, 1);
    if (comm.rank() == 0) {
      for (int tag = 0; tag < kManyMessages; ++tag) comm.send(ring.out(tag), 1, tag);
      return;
    }
    for (int tag = kManyMessages; tag-- > 0;)
      comm.recv(ring.in(tag), tag % 2 == 0 ? TUTTI_ANY_SOURCE : 0, tag);
    EXPECT_TRUE(ring.is_right());
  });
}

TEST(Messages, CompleteOneByOneAmongManyOnAnUnorderedStream) {
  on_ranks(2, [](Comm& comm) {
    constexpr int kTags = kManyMessages / 3;
    for (const bool in_groups : {false, true}) {
      Ring ring(comm, kTags, 1);
      const Stream stream = Stream::unordered();
      std::vector<Request> receives;
      for (int tag = 0; tag < kTags; ++tag) {
        if (!in_groups) {
          receives.push_back(comm.on(stream).recv(ring.in(tag), ring.previous, tag));
          continue;
        }
        Group group;
        comm.recv(ring.in(tag), ring.previous, tag);
        receives.push_back(group.end(stream));
      }
      for (const int tag : shuffled_tags(kTags, 3)) {
        comm.send(ring.out(tag), ring.next, tag);
        receives[tag].wait();
      }
      EXPECT_TRUE(ring.is_right());
    }
  });
}

TEST(Messages, PassManyThatAStreamHasNotReached) {
  on_ranks(2, [](Comm& comm) {
    Ring ring(comm, kManyMessages, 1);
    const Stream stream;
    for (int tag = 0; tag < kManyMessages; ++tag) comm.on(stream).recv(ring.in(tag), ring.previous, tag);
    for (int tag = 0; tag < kManyMessages; ++tag) comm.send(ring.out(tag), ring.next, tag);
    stream.synchronize();
    EXPECT_TRUE(ring.is_right());
  });
}

}  // namespace
}  // namespace tutti::test
