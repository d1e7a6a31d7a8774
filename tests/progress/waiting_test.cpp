// Streams without order, waits with a limit, and interruption.
#include <future>
#include <thread>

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

}  // namespace
}  // namespace tutti::test
