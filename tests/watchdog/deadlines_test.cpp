// When a wait times out, and when it must not.
#include <atomic>
#include <csignal>
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

constexpr double kTimeout = 0.3;

TEST(MessagesPostedEarly, TimeOutOnlyWhileAThreadWaitsForThem) {
  on_ranks(2, [](Comm& comm) {
    const Comm quick = comm.split(0).value();
    quick.set_timeout(kTimeout);
    Words listened(3);
    Words behind(3);
    Words polled(3);
    Words long_one = words_of(0, 700'001);
    if (comm.rank() == 1) {
      for (int step = 0; step < 16; ++step) comm.barrier();
      for (const int tag : {1, 2, 3}) quick.send(std::span<const Word>(words_of(tag, 3)), 0, tag);
      quick.signal(0);
      Words received(long_one.size());
      quick.recv(received, 0, 4);
      EXPECT_TRUE(same(received, long_one));
      return;
    }
    const Stream unordered = Stream::unordered();
    const Stream ordered;
    const Stream dependent;
    const Event event;
    const std::array requests{quick.on(unordered).recv(listened, 1, 1),
                              quick.on(ordered).recv(behind, TUTTI_ANY_SOURCE, 2),
                              quick.on(unordered).recv(polled, 1, 3),
                              quick.on(unordered).send(long_one, 1, 4), quick.on(unordered).wait_signal(1)};
    ordered.record(event);
    dependent.wait(event);
    for (int step = 0; step < 16; ++step) {
      EXPECT_FALSE(requests[2].wait_for(50ms));
      comm.on(unordered).barrier().wait();
    }
    quick.set_timeout(60);
    for (const Request& request : requests) request.wait();
    dependent.synchronize();
    EXPECT_THAT((std::array{listened, behind, polled}),
                testing::ElementsAre(words_of(1, 3), words_of(2, 3), words_of(3, 3)));
  });
}

TEST(MessagesPostedEarly, TimeOutHoweverTheyAreWaitedFor) {
  using Wait = std::function<void(Stream&, const Request&)>;
  const std::array<Wait, 5> waits{[](Stream&, const Request& request) { request.wait(); },
                                  [](Stream&, const Request& request) { request.wait_for(1h); },
                                  [](Stream& stream, const Request&) { stream.synchronize(); },
                                  [](Stream& stream, const Request& request) {
                                    stream = Stream();
                                    request.test();
                                  },
                                  [](Stream& stream, const Request&) {
                                    const Stream dependent;
                                    const Event event;
                                    stream.record(event);
                                    dependent.wait(event);
                                    dependent.synchronize();
                                  }};
  std::vector<std::jthread> threads;
  for (const bool is_ordered : {false, true})
    for (const Wait& wait : waits)
      threads.emplace_back([&, is_ordered] {
        const std::vector<Comm> comms = Comm::create_all(2);
        comms[0].set_timeout(kTimeout);
        Words data(3);
        Stream stream = is_ordered ? Stream() : Stream::unordered();
        const Request request = comms[0].on(stream).recv(data, 1);
        expect_error(
            TUTTI_TIMEOUT, {"rank 1", "no matching call"}, [&] { wait(stream, request); }, 10s);
      });
}

TEST(MessagesPostedEarly, FailAloneIfTheirPeerLeavesInGoodOrder) {
  on_ranks(3, [](Comm& comm) {
    const Stream stream = Stream::unordered();
    Words data = words_of(comm.rank(), 3);
    comm.barrier();
    if (comm.rank() == 2) comm.recv(data, 0);
    if (comm.rank() != 0) return;
    Words never(1);
    for (const Request& request : {comm.on(stream).recv(never, 1), comm.on(stream).wait_signal(1)})
      expect_error(
          TUTTI_PEER_LOST, {"rank 1", "destroyed"}, [&] { eventually([&] { return request.test(); }); }, 10s);
    comm.send(data, 2);
    EXPECT_EQ(comm.status(), TUTTI_OK);
  });
}

TEST(StreamsUnordered, KeepADeadlineBesideWorkThatNeverPauses) {
  const std::vector<Comm> stuck = Comm::create_all(2, {.timeout_seconds = kTimeout});
  const std::vector<Comm> busy = Comm::create_all(1);
  const Stream stream = Stream::unordered();
  const Request hopeless = stuck[0].on(stream).barrier();
  expect_error(
      TUTTI_TIMEOUT, {"rank 1"},
      [&] {
        for (const auto start = Clock::now(); !hopeless.test() && Clock::now() - start < 20s;)
          busy[0].on(stream).barrier().wait();
      },
      10s);
}

// A sleep of the usual length would make every one of these waits late.
TEST(Streams, GiveUpAWaitAtItsDeadline) {
  const std::vector<Comm> comms = Comm::create_all(2);
  const Stream stream;
  std::vector<Clock::duration> lengths;
  for (int attempt = 0; attempt < 15; ++attempt) {
    Words data(1);
    for (const auto start = Clock::now(); Clock::now() - start < 10ms;) {
      comms[1].send(data, 0);
      comms[0].on(stream).recv(data, 1).wait();
    }
    const Request request = comms[0].on(stream).recv(data, 1);
    const auto start = Clock::now();
    EXPECT_FALSE(request.wait_for(5ms));
    lengths.push_back(Clock::now() - start);
    comms[1].send(std::span<const Word>(Words{1}), 0);
    request.wait();
  }
  std::ranges::sort(lengths);
  EXPECT_GE(lengths.front(), 5ms);
  EXPECT_LT(lengths[lengths.size() * 2 / 3], 45ms);
}

TEST(FaultsThatAreNone, TimeForWhichTheJobIsSuspendedDoesNotCount) {
  if (kSanitized) GTEST_SKIP() << "ThreadSanitizer cannot follow these forks";
  const std::vector<Body> calls{
      [](Comm& comm) { expect_usable(comm); },
      [](Comm& comm) { comm.on(Stream()).barrier().wait(); },
      [](Comm& comm) {
        expect_usable(comm.subset(std::array{1, 0}, 0, {.timeout_seconds = 1.5}));
      },
      [](Comm& comm) { expect_usable(comm.shrink({}, {.timeout_seconds = 1.5})); },
      [](Comm& comm) {
        const SharedArray<Word> own(3);
        tutti_window* window = nullptr;
        comm.register_window(own, window);
      },
      [](Comm& comm) {
        Words data(3);
        const Stream stream = Stream::unordered();
        (comm.rank() == 0 ? comm.on(stream).recv(data, 1) : comm.on(stream).send(data, 0)).wait();
      }};
  const Shared<std::atomic<std::size_t>> ready;
  const Shared<std::atomic<bool>> go;
  const Shared<std::atomic<bool>> resumed;
  std::vector<Child> ranks;
  for (const Body& call : calls)
    std::ranges::move(start_processes(2,
                                      [&](Comm& comm) {
                                        ++*ready;
                                        ASSERT_TRUE(eventually([&] { return go->load(); }, 60s));
                                        comm.set_timeout(1.5);
                                        ASSERT_TRUE(eventually([&] { return comm.rank() == 0 || *resumed; }));
                                        call(comm);
                                      }),
                      std::back_inserter(ranks));
  ASSERT_TRUE(eventually([&] { return *ready == ranks.size(); }, 60s));
  const Id id = create_id();
  for (const int rank : {0, 1})
    ranks.emplace_back([&] {
      ASSERT_TRUE(eventually([&] { return rank == 0 || *resumed; }));
      const Variable patience("TUTTI_CONNECT_TIMEOUT", "1.5");
      expect_usable(Comm(id, rank, 2));
    });
  *go = true;
  std::this_thread::sleep_for(200ms);
  for (const Child& rank : ranks) kill(rank.pid(), SIGSTOP);
  std::this_thread::sleep_for(2s);
  for (const Child& rank : ranks) kill(rank.pid(), SIGCONT);
  std::this_thread::sleep_for(200ms);
  *resumed = true;
  for (Child& rank : ranks) rank.expect_success();
}

}  // namespace
}  // namespace tutti::test
