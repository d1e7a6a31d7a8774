// Ranks that destroy their communicator: what they have sent arrives, and what nobody joined is reported.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/settings.hpp"
#include "support/conformance.hpp"

namespace tutti::test {
namespace {

using Flag = Shared<std::atomic<bool>>;

void await(const Flag& flag) {
  ASSERT_TRUE(eventually([&] { return flag->load(); }));
}

// It reads only after the sender is gone, which leaves a note unread, so that its sockets are reset.
void expect_delivery(const Body& send, const Body& receive) {
  if (kSanitized) GTEST_SKIP() << "ThreadSanitizer cannot follow these forks";
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  std::vector<Child> ranks = start_processes(2, [&](Comm& comm) {
    if (comm.rank() == 1) comm.send(std::span<const Word>(Words{7}), 0, 99);
    comm.barrier();
    if (comm.rank() == 0) {
      send(comm);
      _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    close(lifeline[1]);
    char nothing = 0;
    EXPECT_EQ(read(lifeline[0], &nothing, 1), 0);
    receive(comm);
  });
  for (const int end : lifeline) close(end);
  for (Child& rank : ranks) rank.expect_success();
}

// As many as are sure to need no receiver: over TCP, more than the receiver's socket takes.
int eager_messages(const Comm& comm) {
  const bool is_tcp = core::environment("TUTTI_TRANSPORT") == "tcp" ||
                      (comm.local_size() == 1 && core::environment("TUTTI_TRANSPORT").empty());
  return is_tcp ? 201 : 9;
}

void send_all(const Comm& comm) {
  for (int index = 0; index < eager_messages(comm); ++index)
    comm.send(std::span<const Word>(words_of(0, 1001, index)), 1);
}

void receive_all(const Comm& comm) {
  for (int index = 0; index < eager_messages(comm); ++index) {
    Words data(1001);
    comm.recv(data, 0);
    ASSERT_TRUE(same(data, words_of(0, data.size(), index)));
  }
}

TEST(MessagesOfALeaver, ArriveAfterItHasEndedAbruptly) {
  expect_delivery(
      [](Comm& comm) {
        send_all(comm);
        comm.destroy();
      },
      receive_all);
}

TEST(MessagesOfALeaver, ArriveAlthoughAPendingReceiveKeepsItsCommunicator) {
  expect_delivery(
      [](Comm& comm) {
        static Words never(1);
        static const Stream stream;
        comm.on(stream).recv(never, 1, 5);
        send_all(comm);
        comm.destroy();
      },
      receive_all);
}

TEST(MessagesOfALeaver, ArriveAtAPeerThatWasPausedWhileItExited) {
  if (kSanitized) GTEST_SKIP() << "the leak checker cannot run in a forked child";
  const Flag is_ready;
  const Flag is_paused;
  std::vector<Child> ranks = start_processes(2, [&](Comm& comm) {
    comm.rank() == 0 ? send_all(comm) : receive_all(comm);
    comm.barrier();
    if (comm.rank() == 1) {
      *is_ready = true;
      ASSERT_TRUE(eventually([&] { return comm.failed_ranks() == std::vector{0}; }));
      return receive_all(comm);
    }
    await(is_paused);
    send_all(comm);
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  });
  await(is_ready);
  kill(ranks[1].pid(), SIGSTOP);
  *is_paused = true;
  std::this_thread::sleep_for(700ms);
  kill(ranks[1].pid(), SIGCONT);
  for (Child& rank : ranks) rank.expect_success();
}

TEST(MessagesOfALeaver, LeaveItsAbruptEndNoCrash) {
  if (kSanitized) GTEST_SKIP() << "ThreadSanitizer cannot follow these forks";
  in_processes(3, [](Comm& comm) {
    Words data(1);
    const Stream stream;
    comm.barrier();
    if (comm.rank() == 0) {
      comm.on(stream).recv(data, 1, 5);
      comm.destroy();
      _exit(0);
    }
    ASSERT_TRUE(eventually([&] { return !comm.failed_ranks().empty(); }));
    EXPECT_EQ(comm.status(), TUTTI_OK) << tutti_last_error();
  });
}

TEST(CollectivesOfALeaver, ArriveAfterItHasEndedAbruptly) {
  const auto broadcast_all = [](Comm& comm) {
    for (int index = 0; index < 7; ++index) {
      Words data = comm.rank() == 0 ? words_of(0, 3001, index) : Words(3001);
      comm.broadcast(data, 0);
      ASSERT_TRUE(same(data, words_of(0, data.size(), index)));
    }
    comm.destroy();
  };
  expect_delivery(broadcast_all, broadcast_all);
}

TEST(StreamsOfALeaver, TakeWorkWhileItsLastReceiveEnds) {
  const Stream stream = Stream::unordered();
  for (Word round = 0; round < 25; ++round) {
    std::vector<Comm> comms = Comm::create_all(2);
    Words value(1);
    const Request request = comms[0].on(stream).recv(value, 1);
    comms[0].destroy();
    const std::jthread sender([&] {
      std::this_thread::sleep_for(4ms);
      comms[1].send(std::span<const Word>(Words{round}), 0);
      comms[1].destroy();
    });
    std::this_thread::sleep_for(3ms);
    for (int count = 0; count < 20'000 && !request.test(); ++count) stream.callback([] {});
    stream.synchronize();
    EXPECT_EQ(value.front(), round);
  }
}

TEST(MismatchAtTheEnd, NamesACallThatNobodyJoinedWhoeverLeavesFirst) {
  for (const int last : {1, 2}) {
    const Shared<std::atomic<int>> gone;
    const Flag has_called;
    on_ranks(3, [&](Comm& comm) {
      comm.barrier();
      Words data = words_of(1, 3);
      if (comm.rank() == 1) {
        comm.broadcast(data, 1);
        *has_called = true;
      }
      await(has_called);
      if (comm.rank() != last) {
        comm = Comm(nullptr);
        ++*gone;
        return;
      }
      ASSERT_TRUE(eventually([&] { return *gone == 2; }));
      expect_error(TUTTI_MISMATCH,
                   {"call #2", "broadcast(count 3, u32, root 1)", "rank 1 called", "left without joining it"},
                   [&] { comm.destroy(); });
    });
  }
}

TEST(MismatchAtTheEnd, IsFoundByRanksThatLeaveAtOnce) {
  for (int round = 0; round < 8; ++round) {
    const Shared<std::atomic<int>> reports;
    on_ranks(2, [&](Comm& comm) {
      comm.barrier();
      try {
        Words data(3);
        if (comm.rank() == 0) comm.broadcast(data, 0);
        comm.destroy();
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("broadcast(count 3, u32, root 0)"));
        ++*reports;
      }
    });
    EXPECT_GT(*reports, 0);
  }
}

TEST(MismatchAtTheEnd, ReachesDestroyIfNobodyLookedAtTheRequest) {
  on_ranks(2, [](Comm& comm) {
    Words data(3 + comm.rank());
    std::atomic<bool> is_over = false;
    const Stream stream;
    comm.on(stream).all_reduce(data);
    stream.callback([&] { is_over = true; });
    ASSERT_TRUE(eventually([&] { return is_over.load(); }));
    expect_error(TUTTI_MISMATCH, {"count 3", "count 4"}, [&] { comm.destroy(); });
    expect_error(TUTTI_MISMATCH, {"count 3", "count 4"}, [&] { stream.test(); });
    expect_error(TUTTI_MISMATCH, {"count 3", "count 4"}, [&] { stream.synchronize(); });
    EXPECT_TRUE(stream.test());
  });
}

TEST(MismatchAtTheEnd, IsNotSeenInCallsThatAreOnlyPending) {
  const Flag has_left;
  on_ranks(3, [&](Comm& comm) {
    Words data = words_of(comm.rank(), 5);
    const Stream stream;
    if (comm.rank() != 0) await(has_left);
    const Request request = comm.on(stream).all_reduce(data);
    comm.destroy();
    *has_left = true;
    request.wait();
    EXPECT_EQ(data, sums_of(3, 5));
  });
}

}  // namespace
}  // namespace tutti::test
