// Streams without order, long queues, waits with a limit or beside rivals, and interruption.
#include <sched.h>
#include <sys/resource.h>

#include <future>
#include <thread>

#include "base/rivals.hpp"
#include "support/conformance.hpp"

namespace tutti::test {
namespace {

// Interrupts this thread's waits while it lives.
struct Impatience {
  Impatience() {
    tutti_set_interrupt_check([](void*) { return 1; }, nullptr);
  }
  Impatience(const Impatience&) = delete;
  Impatience& operator=(const Impatience&) = delete;
  ~Impatience() { tutti_set_interrupt_check(nullptr, nullptr); }
};

TEST(ProgressHook, RunsWhileAThreadWaitsAndUntilItIsRemoved) {
  for (const char* policy : {"auto", "sleepy"}) {
    const Variable wait("TUTTI_WAIT", policy);
    const std::vector<Comm> comms = Comm::create_all(2, {.timeout_seconds = 30});
    // The peer comes only once the hook has run far more often than an interrupt check would in the timeout.
    std::atomic<int> runs{0};
    const std::jthread peer([&] {
      while (runs.load(std::memory_order_relaxed) < 3000) std::this_thread::sleep_for(1ms);
      comms[1].barrier();
      std::this_thread::sleep_for(20ms);
      comms[1].barrier();
    });
    tutti_set_progress_hook([](void* count) { ++*static_cast<std::atomic<int>*>(count); }, &runs);
    comms[0].barrier();
    tutti_set_progress_hook(nullptr, nullptr);
    const int before = runs;
    comms[0].barrier();
    EXPECT_EQ(runs, before);
  }
}

TEST(StreamsUnordered, CompleteEachCallByItself) {
  on_ranks(2, [](Comm& comm) {
    constexpr int kTags = 9;
    const int peer = 1 - comm.rank();
    const Stream stream = Stream::unordered();
    std::vector<Words> sent;
    std::vector<Request> sends;
    for (int tag = 0; tag < kTags; ++tag) {
      sent.push_back(words_of(comm.rank(), 40'001, tag));
      sends.push_back(comm.on(stream).send(sent.back(), peer, tag));
    }
    // By now the stream's thread sleeps, and a new call has to wake it.
    std::this_thread::sleep_for(20ms);
    EXPECT_FALSE(sends.front().test());
    comm.barrier();
    for (int tag = kTags; tag-- > 0;) {
      Words received(40'001);
      comm.on(stream).recv(received, peer, tag).wait();
      EXPECT_TRUE(same(received, words_of(peer, received.size(), tag)));
    }
    std::promise<bool> all_were_done;
    stream.callback([&] { all_were_done.set_value(std::ranges::all_of(sends, &Request::test)); });
    EXPECT_TRUE(all_were_done.get_future().get());
  });
}

TEST(StreamsUnordered, GiveEachCallItsOwnDeadline) {
  const std::vector<Comm> stuck = Comm::create_all(2, {.timeout_seconds = 0.3});
  const std::vector<Comm> busy = Comm::create_all(2);
  const Stream stream = Stream::unordered();
  const Request hopeless = stuck[0].on(stream).barrier();
  expect_error(TUTTI_TIMEOUT, {"0.3 s (the timeout that was set)", "rank 1"}, [&] {
    for (const auto start = Clock::now(); !hopeless.wait_for(20ms) && Clock::now() - start < 20s;) {
      const Request first = busy[0].on(stream).barrier();
      busy[1].barrier();
      first.wait();
    }
  });
}

TEST(Streams, ServeManyWaitingThreads) {
  on_ranks(2, [](Comm& comm) {
    const Stream stream;
    std::vector<Words> all;
    std::vector<std::future<bool>> verdicts;
    all.reserve(40);
    for (std::size_t call = 0; call < 40; ++call) {
      Words& data = all.emplace_back(words_of(comm.rank(), 1 + call * 500, call));
      verdicts.push_back(
          std::async(std::launch::async, [&data, call, request = comm.on(stream).all_reduce(data)] {
            while (!request.wait_for(call * 10us)) std::this_thread::yield();
            return data == sums_of(2, data.size(), call);
          }));
      if (call % 7 == 0)
        stream.callback(
            [waiter = std::this_thread::get_id()] { EXPECT_NE(waiter, std::this_thread::get_id()); });
    }
    stream.synchronize();
    for (auto& verdict : verdicts) EXPECT_TRUE(verdict.get());
  });
}

TEST(Streams, GoOnAfterAWaitIsInterruptedOrRunsOut) {
  const std::vector<Comm> comms = Comm::create_all(2);
  const Stream stream;
  std::array<int, 1> first{1};
  std::array<int, 1> second{2};
  EXPECT_EQ(comms[0].blame(), "");
  const Request request = comms[0].on(stream).all_reduce(first);
  EXPECT_FALSE(request.wait_for(50ms));
  EXPECT_THAT(comms[0].blame(), testing::ContainsRegex("all_reduce.*rank 1 .* has not entered"));
  expect_error(TUTTI_INVALID_ARGUMENT, {"negative"}, [&] { request.wait_for(-1s); });
  {
    const Impatience impatience;
    expect_error(TUTTI_INTERRUPTED, {"goes on"}, [&] { request.wait(); });
    expect_error(TUTTI_INTERRUPTED, {"goes on"}, [&] { stream.synchronize(); });
  }
  comms[1].all_reduce(second);
  EXPECT_TRUE(request.wait_for(std::chrono::duration<double>::max()));
  EXPECT_EQ(first[0] + second[0], 6);
}

TEST(Faults, AnInterruptedCallAbortsItsCommunicator) {
  for (const bool in_group : {false, true}) {
    on_ranks(2, [&](Comm& comm) {
      std::array<int, 1> never{};
      if (comm.rank() == 1)
        return expect_error(TUTTI_PEER_LOST, {"rank 0", "aborted"}, [&] { comm.recv(never, 0); });
      const Impatience impatience;
      std::optional<Group> group;
      if (in_group) group.emplace();
      expect_error(TUTTI_ABORTED, {}, [&] {
        comm.barrier();
        if (group) group->end();
      });
    });
  }
}

TEST(Faults, ANewTimeoutAppliesToACallUnderWay) {
  const std::vector<Comm> comms = Comm::create_all(2);
  const Stream stream;
  const Request request = comms[0].on(stream).barrier();
  expect_error(TUTTI_INVALID_ARGUMENT, {"above 0"}, [&] { comms[0].set_timeout(0); });
  EXPECT_FALSE(request.wait_for(50ms));
  comms[0].set_timeout(0.01);
  expect_error(TUTTI_TIMEOUT, {"0.01 s", "rank 1"}, [&] { request.wait(); });
}

// If each cost as much as there are others, these would take minutes.
constexpr std::size_t kManyCalls = kSanitized ? 1'000 : 30'000;

TEST(Streams, RunLongGroupsOfTwoCommunicatorsInOppositeOrders) {
  on_ranks(3, [](Comm& comm) {
    const Comm other = comm.split(0, comm.rank()).value();
    const Stream stream = Stream::unordered();
    std::array data{words_of(comm.rank(), kManyCalls), words_of(comm.rank(), kManyCalls, 7)};
    Group group;
    for (const int which : {comm.rank() % 2, 1 - comm.rank() % 2})
      for (Word& word : data[which]) (which == 0 ? comm : other).all_reduce(std::span(&word, 1));
    group.end(stream).wait();
    EXPECT_TRUE(same(data[0], sums_of(3, kManyCalls)));
    EXPECT_TRUE(same(data[1], sums_of(3, kManyCalls, 7)));
  });
}

TEST(StreamsUnordered, RunManyGroupsThatAreLongThemselves) {
  on_ranks(2, [](Comm& comm) {
    constexpr std::size_t kEach = 50;
    const Stream stream = Stream::unordered();
    Words sums = words_of(comm.rank(), kManyCalls);
    const Words sent = sums;
    Words received(kManyCalls);
    // Rank 0 has all its groups under way before the first can end.
    if (comm.rank() == 1) std::this_thread::sleep_for(100ms);
    for (std::size_t first = 0; first < kManyCalls; first += kEach) {
      Group group;
      for (std::size_t index = first; index < first + kEach; ++index) {
        comm.recv(std::span(&received[index], 1), 1 - comm.rank());
        comm.all_reduce(std::span(&sums[index], 1));
        comm.send(std::span(&sent[index], 1), 1 - comm.rank());
      }
      group.end(stream);
    }
    stream.synchronize();
    EXPECT_TRUE(same(sums, sums_of(2, kManyCalls)));
    EXPECT_TRUE(same(received, words_of(1 - comm.rank(), kManyCalls)));
  });
}

TEST(Faults, AReceiveTimesOutBehindManyThatNobodyWaitsFor) {
  const std::vector<Comm> comms = Comm::create_all(2, {.timeout_seconds = 0.3});
  Words never(200);
  const Stream stream = Stream::unordered();
  std::vector<Request> receives;
  for (Word& word : never) receives.push_back(comms[0].on(stream).recv(std::span(&word, 1), 1));
  expect_error(
      TUTTI_TIMEOUT, {"0.3 s", "rank 1"}, [&] { receives.back().wait(); }, 5s);
  for (const Request& receive : receives) expect_error(TUTTI_TIMEOUT, {}, [&] { receive.wait(); });
}

int waits_without_yields(core::Rivals& rivals) {
  int waits = 0;
  while (rivals.forbid_yields()) ++waits;
  return waits;
}

TEST(Rivals, AreFearedMoreOnlyWhileThatMakesWaitsShort) {
  core::Rivals rivals;
  // In the future, so that no wariness lapses during the test.
  auto now = Clock::now() + 1h;
  const auto yield_for = [&](Clock::duration time, Clock::duration each_wait) {
    rivals.note_yield(now, now + time, true);
    const int waits = waits_without_yields(rivals);
    now += time + waits * each_wait;
    return waits;
  };
  for (const int waits : {0, 4, 16, 64, 256, 1024, 4096, 4096}) EXPECT_EQ(yield_for(4ms, 50us), waits);
  for (const int waits : {4096, 2048, 1024}) EXPECT_EQ(yield_for(4ms, 3ms), waits);
  for (int quick = 0; quick < 24; ++quick) EXPECT_EQ(yield_for(5us, {}), 0);
  EXPECT_EQ(yield_for(4ms, {}), 0);
}

TEST(Rivals, AreNotFearedIfTheSliceHasBroughtManyMessages) {
  core::Rivals rivals;
  auto now = Clock::now() + 1h;
  const auto lose_slice = [&](int arrivals) {
    rivals.note_yield(now, now + 4ms, true);
    now += 4ms;
    for (int arrival = 0; arrival < arrivals; ++arrival) rivals.note_arrival();
  };
  for (int slice = 0; slice < 5; ++slice) {
    lose_slice(300);
    EXPECT_FALSE(rivals.forbid_yields());
  }
  lose_slice(3);
  lose_slice(3);
  // Messages that had to be waited for excuse nothing.
  for (int wait = 0; wait < 4; ++wait) {
    EXPECT_TRUE(rivals.forbid_yields());
    for (int arrival = 0; arrival < 300; ++arrival) rivals.note_arrival();
  }
}

TEST(Rivals, MakeSpinningRareWhileItIsInVain) {
  core::Rivals rivals;
  int spins = 0;
  for (int wait = 0; wait < 2000; ++wait)
    if (rivals.begin_spin()) ++spins, rivals.note_vain_spin();
  EXPECT_LT(spins, 20);
  while (!rivals.begin_spin()) continue;
  for (int wait = 0; wait < 10; ++wait) EXPECT_TRUE(rivals.begin_spin());
}

// Returns false if this process may not use so many.
bool move_to_processor(int index) {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (!CPU_ISSET(processor, &set) || index-- > 0) continue;
    CPU_ZERO(&set);
    CPU_SET(processor, &set);
    return sched_setaffinity(0, sizeof set, &set) == 0;
  }
  return false;
}

TEST(Streams, AWaitDoesNotHandItsProcessorToABusyThread) {
  on_ranks(2, [](Comm& comm) {
    constexpr int kSteps = 1000;
    std::array has_own{move_to_processor(comm.rank()) ? 1 : 0};
    comm.all_reduce(has_own, TUTTI_MIN);
    if (has_own[0] == 0) GTEST_SKIP() << "it needs two processors";
    const std::jthread hog([](const std::stop_token& stop) {
      while (!stop.stop_requested()) continue;
    });
    const auto lost_turns = [] {
      rusage usage{};
      getrusage(RUSAGE_THREAD, &usage);
      return usage.ru_nivcsw;
    };
    const auto before = lost_turns();
    for (int step = 0; step < kSteps; ++step) {
      // Longer than any spin.
      if (step % 2 == comm.rank()) std::this_thread::sleep_for(1ms);
      comm.barrier();
    }
    // Yielding loses one at least in each of its waits, which are half of the steps.
    EXPECT_LT(lost_turns() - before, kSteps / 4);
  });
}

}  // namespace
}  // namespace tutti::test
