// Who is named when waits form chains and circles.
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/conformance.hpp"
#include "support/namespaces.hpp"

namespace tutti::test {
namespace {

constexpr double kShortTimeout = 1;
constexpr auto kWithinTimeout = 1s + kPromptly;

using Pids = Shared<std::array<std::atomic<int>, 16>>;

std::string with_pid(const Pids& pids, int rank) { return "(pid " + std::to_string((*pids)[rank]); }

void introduce(const Comm& comm, const Pids& pids) {
  (*pids)[comm.rank()] = getpid();
  comm.barrier();
}

// The culprit comes before any rank that is only in between.
void expect_blame(const std::string& culprit, const std::string& fault, const std::function<void()>& call) {
  try {
    call();
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    const std::string text = error.what();
    const std::size_t cause = text.find("first cause");
    const std::size_t named = text.find("(pid ", cause == std::string::npos ? 0 : cause);
    EXPECT_EQ(text.find(culprit, named), named) << text;
    EXPECT_THAT(text, testing::HasSubstr(fault));
  }
}

TEST(Diagnosis, AnErrorHasTheNameAndTheWordsThatWereSet) {
  on_ranks(2, [](Comm& comm) {
    const Comm other = *comm.split(0);
    comm.set_name("rows\n" + std::string(100, 'x'), "of the grid");
    other.set_words(TUTTI_WORDS_TORCH);
    expect_status(tutti_comm_set_words(comm.get(), TUTTI_WORDS_MAX_ENUM), TUTTI_INVALID_ARGUMENT,
                  {"unknown"});
    EXPECT_EQ(tutti_comm_set_name(other.get(), nullptr, "columns"), TUTTI_OK);
    comm.barrier();
    Words data(1 + comm.rank());
    expect_error(
        TUTTI_MISMATCH,
        {"communicator \"rows?" + std::string(TUTTI_MAX_COMM_NAME - 5, 'x') + "\" (of the grid): the ranks",
         "all_reduce(count 2, u32, sum)"},
        [&] { comm.all_reduce(data); });
    expect_error(TUTTI_MISMATCH,
                 {" (columns): the ranks", "all_reduce(numel=2, dtype=torch.uint32, op=ReduceOp.BXOR)"},
                 [&] { other.all_reduce(data, TUTTI_XOR); });
  });
}

TEST(Diagnosis, AChainOfMessagesEndsAtTheLateRank) {
  const Pids pids;
  in_processes(7,
               [&](Comm& comm) {
                 introduce(comm, pids);
                 if (comm.rank() == 6) std::this_thread::sleep_for(1h);
                 // Only the rank at the far end runs out of time.
                 if (comm.rank() == 0) comm.set_timeout(kShortTimeout);
                 Words data(1);
                 expect_error(
                     TUTTI_TIMEOUT,
                     {": rank 6 " + with_pid(pids, 6), "has made no matching call", "In between, rank 1 (pid",
                      "waits in recv(count 1, u32, from 2"},
                     [&] { comm.recv(data, comm.rank() + 1); }, kWithinTimeout);
                 EXPECT_THAT(comm.failed_ranks(), testing::Contains(6));
               },
               {}, {6});
}

// Each neighbouring pair has a communicator, and each rank waits on the next one.
TEST(Diagnosis, AChainAcrossCommunicatorsEndsAtTheRankAtFault) {
  for (const auto& way :
       std::map<int, std::string>{{0, "has not entered"}, {SIGSTOP, "frozen"}, {SIGKILL, "was killed"}})
    for (const bool only_first_is_impatient : {false, true}) {
      const Pids pids;
      in_processes(
          4,
          [&](Comm& comm) {
            std::optional<Comm> behind;
            if (comm.rank() > 0) behind = comm.subset(std::array{comm.rank() - 1, comm.rank()});
            std::optional<Comm> ahead;
            if (comm.rank() < 3) ahead = comm.subset(std::array{comm.rank(), comm.rank() + 1});
            introduce(comm, pids);
            if (!ahead) {
              suffer(way.first);
              std::this_thread::sleep_for(1h);
            }
            if (comm.rank() == 0 || !only_first_is_impatient) ahead->set_timeout(kShortTimeout);
            expect_blame(with_pid(pids, 3), way.second, [&] { ahead->barrier(); });
          },
          {}, only_first_is_impatient ? std::vector{1, 2, 3} : std::vector{3});
    }
}

TEST(Diagnosis, ACircleOfCommunicatorsIsADeadlock) {
  for (const bool are_related : {true, false}) {
    const Id id = create_id();
    const auto body = [&](Comm& comm) {
      const Comm other = are_related ? comm.split(0).value() : Comm(id, comm.rank(), comm.size());
      const Comm& first = comm.rank() % 2 == 0 ? comm : other;
      first.set_timeout(kShortTimeout);
      expect_error(
          TUTTI_TIMEOUT, {"a deadlock", "waits in barrier() #", " on communicator ", "same order"},
          [&] { first.barrier(); }, kWithinTimeout);
      // Leaving would end the wait of the others.
      std::this_thread::sleep_for(std::chrono::milliseconds(kPromptly) / 2);
    };
    if (are_related || !kSanitized) on_ranks(5, body);
  }
}

TEST(Diagnosis, ACircleOfMessagesIsADeadlockAndBlamesNobody) {
  on_ranks(3, [](Comm& comm) {
    comm.barrier();
    comm.set_timeout(kShortTimeout);
    Words data(1);
    expect_error(
        TUTTI_TIMEOUT, {"a deadlock", "from 0", "from 1", "from 2"},
        [&] { comm.recv(data, (comm.rank() + 1) % 3); }, kWithinTimeout);
    EXPECT_THAT(comm.failed_ranks(), testing::IsEmpty());
    expect_usable(comm.shrink({}, {.timeout_seconds = 20}));
  });
}

TEST(Diagnosis, AReceiveThatIsPostedAheadDoesNotShiftTheBlame) {
  const Pids pids;
  in_processes(3,
               [&](Comm& comm) {
                 introduce(comm, pids);
                 Words data(1);
                 if (comm.rank() != 0) {
                   const Stream stream = Stream::unordered();
                   if (comm.rank() == 1) comm.on(stream).recv(data, 2);
                   std::this_thread::sleep_for(1h);
                 }
                 comm.set_timeout(kShortTimeout);
                 expect_blame(with_pid(pids, 1), "no matching call", [&] { comm.recv(data, 1); });
               },
               {}, {1, 2});
}

TEST(Diagnosis, ARankThatComputesBesideACallIsLateAndNotDeadlocked) {
  in_processes(2,
               [](Comm& comm) {
                 const Comm other = comm.split(0).value();
                 const Stream stream;
                 if (comm.rank() == 1) {
                   other.on(stream).barrier();
                   std::this_thread::sleep_for(1h);
                 }
                 comm.set_timeout(kShortTimeout);
                 expect_blame("(pid ", " is late, with barrier() #1 pending", [&] { comm.barrier(); });
                 EXPECT_THAT(comm.failed_ranks(), testing::ElementsAre(1));
               },
               {}, {1});
}

TEST(Diagnosis, AllLateRanksOfAnotherCommunicatorAreBlamed) {
  in_processes(4,
               [](Comm& comm) {
                 const Comm part = comm.split(comm.rank() == 0 ? 1 : 0).value();
                 if (comm.rank() == 1) part.barrier();
                 if (comm.rank() != 0) std::this_thread::sleep_for(1h);
                 comm.set_timeout(kShortTimeout);
                 Words data(1);
                 expect_error(
                     TUTTI_TIMEOUT, {"(world rank 2, world rank 3) have not entered"},
                     [&] { comm.recv(data, 1); }, kWithinTimeout);
                 EXPECT_THAT(comm.failed_ranks(), testing::ElementsAre(2, 3));
               },
               {}, {1, 2, 3});
}

TEST(Diagnosis, AFrozenRankThatNobodyNeedsIsNotBlamed) {
  const Pids pids;
  in_processes(3,
               [&](Comm& comm) {
                 introduce(comm, pids);
                 if (comm.rank() == 2) suffer_soon(SIGSTOP);
                 if (comm.rank() != 0) std::this_thread::sleep_for(1h);
                 comm.set_timeout(0.4);
                 Words data(1);
                 expect_blame(with_pid(pids, 1), "no matching call", [&] { comm.recv(data, 1); });
               },
               {}, {1, 2});
}

TEST(Suspension, DoesNotCountAsWaiting) {
  const Pids pids;
  in_processes(2, [&](Comm& comm) {
    introduce(comm, pids);
    comm.set_timeout(kShortTimeout);
    if (comm.rank() == 1) {
      std::this_thread::sleep_for(100ms);
      kill((*pids)[0], SIGSTOP);
      std::this_thread::sleep_for(1200ms);
      kill((*pids)[0], SIGCONT);
      std::this_thread::sleep_for(100ms);
    }
    expect_usable(comm);
  });
}

TEST(Diagnosis, AWaitThatHasEndedIsForgotten) {
  const Pids pids;
  in_processes(3,
               [&](Comm& comm) {
                 introduce(comm, pids);
                 Words data(1);
                 if (comm.rank() == 1) comm.recv(data, 2);
                 if (comm.rank() == 2) {
                   std::this_thread::sleep_for(600ms);
                   comm.send(data, 1);
                 }
                 if (comm.rank() != 0) std::this_thread::sleep_for(1h);
                 comm.set_timeout(1.5);
                 expect_blame(with_pid(pids, 1), "no matching call", [&] { comm.recv(data, 1); });
               },
               {}, {1, 2});
}

// With no timeout, in a call and between calls. A frozen rank's host still answers, so it is not given up.
TEST(CutLink, IsFoundWithinTwentySeconds) {
  if (kSanitized || !may_enter_namespaces(CLONE_NEWNET)) GTEST_SKIP() << "needs time and network namespaces";
  Child frozen([] {
    in_processes(2,
                 [](Comm& comm) {
                   if (comm.rank() == 1) suffer(SIGSTOP);
                   const Stream stream;
                   Words data(20'000'000);
                   EXPECT_FALSE(comm.on(stream).broadcast(data, 0).wait_for(18s));
                   comm.abort();
                   EXPECT_THROW(stream.synchronize(), Error);
                 },
                 {.transport = "tcp"}, {1});
  });
  Child([] {
    const TwoHosts hosts;
    const std::array ids{create_id(), create_id()};
    const Shared<std::atomic<int>> ready;
    const std::jthread cutter([&] {
      eventually([&] { return *ready == 4; });
      TwoHosts::cut_wire();
    });
    in_children(4, [&](int index) {
      const int rank = index % 2;
      if (rank == 1) hosts.move_to_far_host();
      const Comm comm(ids[index / 2], rank, 2);
      expect_usable(comm);
      ++*ready;
      expect_error(
          TUTTI_PEER_LOST, {"rank " + std::to_string(1 - rank) + " (pid"},
          [&] {
            for (Words data(100'000);; std::this_thread::sleep_for(10ms))
              index < 2 ? comm.all_reduce(data) : check(comm.status());
          },
          20s);
      EXPECT_TRUE(eventually([&] { return comm.failed_ranks() == std::vector{1 - rank}; }));
    });
  }).expect_success();
  frozen.expect_success();
}

}  // namespace
}  // namespace tutti::test
