#include <unistd.h>

#include <csignal>
#include <ctime>
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

void reduce_for_ever(const Comm& comm) {
  for (Words data(500'000);;) comm.all_reduce(data);
}

TEST(Faults, AKilledPeerIsNamedByEveryRank) {
  for (const int victim : {0, 3}) {
    in_processes(5,
                 [&](Comm& comm) {
                   comm.barrier();
                   if (comm.rank() == victim) suffer_soon(SIGKILL);
                   expect_error(TUTTI_PEER_LOST, {"rank " + std::to_string(victim) + " (pid", "was killed"},
                                [&] { reduce_for_ever(comm); });
                 },
                 {}, {victim});
  }
}

TEST(Faults, AKilledPeerIsNamedWhileAnotherIsLate) {
  in_processes(3,
               [](Comm& comm) {
                 if (comm.rank() == 1) suffer(SIGSTOP);
                 if (comm.rank() == 2) suffer(SIGKILL);
                 expect_error(TUTTI_PEER_LOST, {"rank 2 (pid"}, [&] { comm.barrier(); });
               },
               {}, {1, 2});
}

TEST(Faults, AKilledPeerEndsMessagesAndRootsThatRunAhead) {
  const std::vector<std::function<void(const Comm&, Words&)>> calls{
      [](const Comm& comm, Words& data) { comm.send(data, 1); },
      [](const Comm& comm, Words& data) { comm.recv(data, 1); },
      [](const Comm& comm, Words& data) { comm.recv(data, TUTTI_ANY_SOURCE); },
      [](const Comm& comm, Words& data) { comm.broadcast(data, 0); }};
  for (const auto& call : calls) {
    in_processes(3,
                 [&](Comm& comm) {
                   if (comm.rank() > 0) suffer(comm.rank() == 1 ? SIGKILL : SIGSTOP);
                   Words data(2'000'000);
                   expect_error(TUTTI_PEER_LOST, {"rank 1 (pid", "was killed"}, [&] { call(comm, data); });
                 },
                 {}, {1, 2});
  }
}

TEST(Faults, AKilledPeerIsNamedToRanksThatNeverWait) {
  const std::vector<std::function<void(const Comm&, Words&)>> calls{
      [](const Comm& comm, Words& data) { comm.send(data, 1); },
      [](const Comm& comm, Words& data) { comm.broadcast(data, 0); },
      [](const Comm& comm, Words&) { check(comm.status()); }};
  for (const auto& call : calls) {
    in_processes(2,
                 [&](Comm& comm) {
                   if (comm.rank() == 1) suffer(SIGKILL);
                   expect_error(TUTTI_PEER_LOST, {"rank 1 (pid", "was killed"}, [&] {
                     for (Words data(1);; std::this_thread::sleep_for(100ms)) call(comm, data);
                   });
                 },
                 {}, {1});
  }
}

TEST(Faults, APeerThatLeavesEarlyIsNamedWithItsReason) {
  const std::vector<std::pair<std::string, Body>> ways{
      {"destroyed its communicator", [](Comm& comm) { comm.destroy(); }},
      {"aborted its communicator", [](Comm& comm) { comm.abort(); }},
      {"exited", [](Comm&) { std::exit(0); }}};
  for (const auto& way : ways) {
    in_processes(3,
                 [&](Comm& comm) {
                   comm.barrier();
                   if (comm.rank() == 2) return way.second(comm);
                   expect_error(TUTTI_PEER_LOST, {"rank 2 (pid", way.first, "call was barrier() #1"},
                                [&] { expect_usable(comm); });
                 },
                 {}, {2});
  }
}

TEST(Faults, APeerThatLeavesAfterItsPartHarmsNobody) {
  in_processes(3,
               [](Comm& comm) {
                 // The root waits for rank 2 long after rank 1 has gone.
                 if (comm.rank() == 2) std::this_thread::sleep_for(400ms);
                 std::array value{comm.rank() + 1};
                 comm.reduce(value, value, TUTTI_SUM, 0);
                 if (comm.rank() == 1) suffer(SIGKILL);
                 EXPECT_EQ(value[0], comm.rank() == 0 ? 6 : 3);
               },
               {}, {1});
}

TEST(Faults, ATimeoutNamesTheRankThatNeverCame) {
  in_processes(4,
               [](Comm& comm) {
                 comm.barrier();
                 if (comm.rank() == 2) suffer(SIGSTOP);
                 expect_error(TUTTI_TIMEOUT, {"rank 2 (pid", "frozen", "all_reduce(count 2, i32, sum) #2"},
                              [&] { expect_usable(comm); });
               },
               {.timeout_seconds = 0.5}, {2});
}

TEST(Faults, ATimeoutNamesTheRankThatIsBusyElsewhere) {
  in_processes(5,
               [](Comm& comm) {
                 comm.barrier();
                 if (comm.rank() == 3) std::this_thread::sleep_for(1h);
                 expect_error(TUTTI_TIMEOUT, {"rank 3 (pid", "has not entered", "barrier() #1"},
                              [&] { expect_usable(comm); });
               },
               {.timeout_seconds = 0.5}, {3});
}

TEST(Faults, ATimeoutNamesTheRankThatFrozeInTheMiddle) {
  in_processes(4,
               [](Comm& comm) {
                 comm.barrier();
                 if (comm.rank() == 1) suffer_soon(SIGSTOP);
                 expect_error(TUTTI_TIMEOUT, {": rank 1 (pid", "frozen"}, [&] { reduce_for_ever(comm); });
               },
               {.timeout_seconds = 0.5}, {1});
}

TEST(Faults, AReceiveTimesOut) {
  const std::vector<Comm> comms = Comm::create_all(2, {.timeout_seconds = 0.1});
  Words data(1);
  expect_error(TUTTI_TIMEOUT, {"recv(count 1, u32, from 1, tag 3)", "no matching call"},
               [&] { comms[0].recv(data, 1, 3); });
}

TEST(Faults, AbortEndsAWaitFromAnotherThread) {
  for (const bool message : {false, true}) {
    const std::vector<Comm> comms = Comm::create_all(2);
    const std::jthread watchdog([&] {
      std::this_thread::sleep_for(50ms);
      comms[0].abort();
    });
    Words data(1);
    expect_error(TUTTI_ABORTED, {}, [&] { message ? comms[0].recv(data, 1) : comms[0].barrier(); });
    EXPECT_EQ(comms[0].status(), TUTTI_ABORTED);
    expect_error(TUTTI_PEER_LOST, {"rank 0 (pid", "aborted"}, [&] { comms[1].recv(data, 0); });
  }
}

TEST(Faults, AFailureStaysWithItsCommunicator) {
  const std::vector<Comm> healthy = Comm::create_all(2);
  const std::vector<Comm> broken = Comm::create_all(2);
  std::array<std::array<int, 1>, 2> values{{{1}, {2}}};
  Group group;
  broken[0].barrier();
  broken[1].all_reduce(std::span<int>());
  for (const Comm& comm : healthy) comm.all_reduce(values[comm.rank()]);
  expect_error(TUTTI_MISMATCH, {}, [&] { group.end(); });
  EXPECT_EQ(values[1][0], 3);
}

TEST(Faults, AForkedChildNeitherHidesADeathNorHarmsItsParent) {
  in_processes(2,
               [](Comm& comm) {
                 Child([&] {
                   expect_error(TUTTI_INVALID_ARGUMENT, {"forked"}, [&] { comm.barrier(); });
                   comm.destroy();
                   in_threads(2, [](Comm& fresh) { expect_usable(fresh); });
                 }).expect_success();
                 expect_usable(comm);

                 if (comm.rank() == 1 && fork() == 0) {
                   std::this_thread::sleep_for(kPromptly + 200ms);
                   _exit(0);
                 }
                 if (comm.rank() == 1) suffer(SIGKILL);
                 expect_error(TUTTI_PEER_LOST, {"rank 1 (pid"}, [&] { comm.barrier(); });
               },
               {}, {1});
}

// Rank 0 waits in a collective, rank 1 in a receive, and rank 2 in a group with both.
TEST(Faults, ALongWaitLeavesTheCoreIdle) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers use time of their own";
  in_processes(4, [](Comm& comm) {
    Words data(1);
    const std::clock_t before = std::clock();
    if (comm.rank() == 3) {
      std::this_thread::sleep_for(10s);
      for (const int peer : {1, 2}) comm.send(data, peer);
    }
    if (comm.rank() == 1) comm.recv(data, 3);
    Group group;
    if (comm.rank() == 2) comm.recv(data, 3);
    comm.barrier();
    group.end();
    EXPECT_LT(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC, 0.02 * 10);
  });
}

}  // namespace
}  // namespace tutti::test
