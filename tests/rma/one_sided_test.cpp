#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

struct Exposed {
  Exposed(const Comm& comm, std::size_t count) : memory(count) { comm.register_window(memory, window); }
  std::span<Word> part(std::size_t first, std::size_t count) const {
    return std::span(memory).subspan(first, count);
  }

  SharedArray<Word> memory;
  tutti_window* window = nullptr;
};

TEST(OneSided, PutsLandBeforeTheyReturnAndGetsReadThem) {
  for (const int ranks : {1, 2, 5}) {
    on_ranks(ranks, [](Comm& comm) {
      for (const std::size_t count : {0, 1, 333, 700'001}) {
        const Exposed own(comm, comm.size() * count + 3);
        const Words mine = words_of(comm.rank(), count);
        for (int peer = 0; peer < comm.size(); ++peer)
          comm.put(mine, peer, own.window, 3 + comm.rank() * count);
        comm.barrier();
        const int next = (comm.rank() + 1) % comm.size();
        Words fetched(count);
        for (int peer = 0; peer < comm.size(); ++peer) {
          EXPECT_TRUE(same(own.part(3 + peer * count, count), words_of(peer, count)));
          comm.get(fetched, next, own.window, 3 + peer * count);
          EXPECT_TRUE(same(fetched, words_of(peer, count)));
        }
        EXPECT_TRUE(same(own.part(0, 3), Words(3)));
        comm.deregister_window(own.window);
      }
    });
  }
}

TEST(OneSided, ThePeerNeedMakeNoCall) {
  in_processes(2, [](Comm& comm) {
    constexpr std::size_t kCount = 3'000'001;
    const Exposed own(comm, kCount + 1);
    if (comm.rank() == 0) {
      const Words mine = words_of(0, kCount);
      Words back(kCount);
      comm.put(mine, 1, own.window, 1);
      comm.get(back, 1, own.window, 1);
      EXPECT_TRUE(same(back, mine));
      comm.put(std::span(mine).first(1), 1, own.window);
    } else {
      while (std::atomic_ref(own.memory[0]).load() == 0) std::this_thread::sleep_for(1ms);
    }
    comm.barrier();
  });
}

TEST(OneSided, SignalsFollowTheirDataAndAreCountedApart) {
  on_ranks(3, [](Comm& comm) {
    constexpr std::size_t kCount = 100'003;
    const Exposed own(comm, kCount);
    const int next = (comm.rank() + 1) % 3;
    const int previous = (comm.rank() + 2) % 3;
    for (std::size_t round = 0; round < 20; ++round) {
      const Words mine = words_of(comm.rank(), kCount, round);
      comm.put_signal(std::span(mine).first(7), next, own.window, 0, 15);
      comm.put_signal(std::span(mine).subspan(7), next, own.window, 7, 15);
      comm.wait_signal(previous, 15, 2);
      EXPECT_TRUE(same(own.memory, words_of(previous, kCount, round)));
      comm.signal(previous);
      comm.wait_signal(next);
    }
  });
}

TEST(OneSided, WorkInGroupsAndOnStreams) {
  on_ranks(3, [](Comm& comm) {
    const Exposed own(comm, 2 * 50'001);
    const int next = (comm.rank() + 1) % 3;
    const int previous = (comm.rank() + 2) % 3;
    const Words mine = words_of(comm.rank(), 50'001);
    Group group;
    comm.wait_signal(previous);
    comm.put_signal(mine, next, own.window);
    group.end();
    EXPECT_TRUE(same(own.part(0, mine.size()), words_of(previous, mine.size())));

    const Stream stream;
    Words back(mine.size());
    comm.on(stream).put(mine, next, own.window, mine.size());
    comm.on(stream).get(back, next, own.window, mine.size());
    comm.on(stream).signal(next, 1);
    comm.on(stream).wait_signal(previous, 1).wait();
    EXPECT_TRUE(same(back, mine));
    EXPECT_TRUE(same(own.part(mine.size(), mine.size()), words_of(previous, mine.size())));
    comm.barrier();
  });
}

TEST(OneSided, KeepTheirOrderAcrossStreamsAndBlockingCalls) {
  on_ranks(3, [](Comm& comm) {
    const int next = (comm.rank() + 1) % 3;
    const int previous = (comm.rank() + 2) % 3;
    const Exposed own(comm, 333);
    const Words first = words_of(comm.rank(), 333);
    const Words second = words_of(comm.rank(), 111, 1000);
    Words between(333);
    const Stream slow;
    const Stream quick = Stream::unordered();
    slow.callback([] { std::this_thread::sleep_for(50ms); });
    comm.on(slow).put(first, next, own.window);
    comm.on(quick).get(between, next, own.window);
    comm.on(quick).put(second, next, own.window);
    comm.signal(next);
    comm.wait_signal(previous);
    EXPECT_TRUE(same(own.part(0, 111), words_of(previous, 111, 1000)));
    EXPECT_TRUE(same(own.part(111, 222), words_of(previous, 222, 111)));
    quick.synchronize();
    EXPECT_TRUE(same(between, first));
    comm.barrier();
  });
}

TEST(OneSided, TakeEffectBeforeTheirWindowEnds) {
  on_ranks(2, [](Comm& comm) {
    const Exposed own(comm, 700'001);
    const Words data = words_of(comm.rank(), 700'001);
    const Stream stream;
    stream.callback([] { std::this_thread::sleep_for(50ms); });
    comm.on(stream).put_signal(data, 1 - comm.rank(), own.window);
    comm.deregister_window(own.window);
    EXPECT_TRUE(same(own.memory, words_of(1 - comm.rank(), data.size())));
  });
}

TEST(OneSided, AGetSeesNothingOfLaterCalls) {
  on_ranks(2, [](Comm& comm) {
    for (const std::size_t count : {1, 3'000'001}) {
      const Exposed own(comm, count);
      const int peer = 1 - comm.rank();
      std::ranges::copy(words_of(comm.rank(), count), own.memory.begin());
      comm.barrier();
      const Words later = words_of(7, count);
      Words fetched(count);
      Group group;
      comm.get(fetched, peer, own.window);
      comm.put(later, peer, own.window);
      group.end();
      EXPECT_TRUE(same(fetched, words_of(peer, count)));
      comm.barrier();
      EXPECT_TRUE(same(own.memory, later));
      comm.deregister_window(own.window);
    }
  });
}

TEST(OneSided, RefusesBadArguments) {
  on_ranks(2, [](Comm& comm) {
    const Exposed own(comm, 10);
    Words data(4);
    const auto refuses = [](const char* words, const std::function<void()>& call) {
      expect_error(TUTTI_INVALID_ARGUMENT, {words}, call);
    };
    refuses("4 elements at offset 7 reach past the window", [&] { comm.put(data, 1, own.window, 7); });
    refuses("negative", [&] { comm.get(data, 1, own.window, SIZE_MAX); });
    refuses("the peer is 2", [&] { comm.get(data, 2, own.window); });
    refuses("the signal is 16", [&] { comm.signal(0, 16); });
    refuses("NULL", [&] { comm.put({nullptr, 1, TUTTI_U8}, 0, own.window); });
    comm.deregister_window(own.window);
    refuses("not registered", [&] { comm.put(data, 1, own.window); });
    expect_usable(comm);
  });
}

TEST(OneSided, NameTheDeadAndTheLate) {
  const std::vector<std::function<void(const Comm&, const Exposed&)>> calls{
      [](const Comm& comm, const Exposed& /*own*/) { comm.wait_signal(1); },
      [](const Comm& comm, const Exposed& own) { comm.put(own.memory, 1, own.window); },
      [](const Comm& comm, const Exposed& own) { comm.get(own.memory, 1, own.window); }};
  for (const auto& call : calls) {
    in_processes(3,
                 [&](Comm& comm) {
                   const Exposed own(comm, 1000);
                   if (comm.rank() == 1) {
                     for (const int peer : {0, 2}) comm.wait_signal(peer);
                     kill(getpid(), SIGKILL);
                   }
                   comm.signal(1);
                   expect_error(TUTTI_PEER_LOST, {"rank 1 (pid", "was killed"}, [&] {
                     for (;;) call(comm, own);
                   });
                 },
                 {}, {1});
  }
  in_processes(2, [](Comm& comm) {
    if (comm.rank() == 1) comm.signal(0, 3);
    comm.barrier();
    if (comm.rank() == 0) comm.set_timeout(0.2);
    // If rank 1 had reported its own wait by then, the error would name a deadlock.
    if (comm.rank() == 1) std::this_thread::sleep_for(500ms);
    expect_error(TUTTI_TIMEOUT,
                 {"in wait_signal(signal 3, from 1): rank 1 (pid", "has sent 1 of the 2 signals"},
                 [&] { comm.wait_signal(1 - comm.rank(), 3, 2); });
  });
}

TEST(OneSided, ASignalOutlivesItsSender) {
  in_processes(2, [](Comm& comm) {
    const Exposed own(comm, 1'000'001);
    const Words data = words_of(1, own.memory.size());
    if (comm.rank() == 1) return comm.put_signal(data, 0, own.window);
    std::this_thread::sleep_for(100ms);
    comm.wait_signal(1);
    EXPECT_TRUE(same(own.memory, data));
    expect_error(TUTTI_PEER_LOST, {"rank 1 (pid", "wait_signal"}, [&] { comm.wait_signal(1); });
  });
}

TEST(OneSided, ManyPostedWaitsEndOneByOne) {
  on_ranks(2, [](Comm& comm) {
    // If each cost as much as there are others, these would take far longer.
    constexpr int kWaits = kSanitized ? 1'000 : 20'000;
    const Stream stream = Stream::unordered();
    std::vector<Request> waits;
    waits.reserve(kWaits);
    for (int wait = 0; wait < kWaits; ++wait) waits.push_back(comm.on(stream).wait_signal(1 - comm.rank()));
    for (int wait = 0; wait < kWaits; ++wait) {
      ASSERT_TRUE(wait + 2 >= kWaits || !waits[wait + 2].test());
      comm.signal(1 - comm.rank());
      waits[wait].wait();
    }
  });
}

}  // namespace
}  // namespace tutti::test
