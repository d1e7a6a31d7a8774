#include "support/recovery.hpp"

#include <unistd.h>

#include <csignal>
#include <list>
#include <thread>

#include "support/conformance.hpp"
#include "support/process_state.hpp"

namespace tutti::test {
namespace {

using testing::ElementsAre;

void await_death_of(const Comm& comm, int rank) {
  EXPECT_TRUE(eventually([&] { return std::ranges::count(comm.failed_ranks(), rank) != 0; }));
}

TEST(Recovery, SurvivorsShrinkWhoeverHasDiedAndAgain) {
  for (const int victim : {0, 2})
    in_processes(5,
                 [&](Comm& comm) {
                   comm.barrier();
                   if (comm.rank() == victim) suffer(SIGKILL);
                   expect_error(TUTTI_PEER_LOST, {"was killed"}, [&] { expect_usable(comm); });
                   expect_error(TUTTI_PEER_LOST, {"was killed"}, [&] { comm.barrier(); });
                   EXPECT_THAT(comm.failed_ranks(), ElementsAre(victim));
                   const Comm four = comm.shrink(std::array{victim});
                   EXPECT_EQ(four.rank(), comm.rank() - (comm.rank() > victim ? 1 : 0));
                   EXPECT_EQ(comm.translate_rank(victim, four), TUTTI_NO_RANK);
                   expect_collectives(four, 1001);
                   const int old_rank = comm.rank();
                   comm.destroy();

                   four.barrier();
                   if (old_rank == 4) suffer(SIGKILL);
                   EXPECT_THROW(expect_usable(four), Error);
                   const Comm three = carry_on(four);
                   EXPECT_EQ(three.size(), 3);
                   expect_collectives(three, 1001);
                 },
                 {}, {victim, 4});
}

TEST(Recovery, ALateRankIsExcludedAndToldSo) {
  const Shared<std::atomic<int>> shrunk;
  on_ranks(3, [&](Comm& comm) {
    comm.barrier();
    comm.set_timeout(0.3);
    if (comm.rank() == 1) eventually([&] { return *shrunk == 2; });
    expect_error(TUTTI_TIMEOUT, {"rank 1 (pid", "has not entered"}, [&] { comm.barrier(); });
    if (comm.rank() == 1) {
      expect_error(TUTTI_INVALID_ARGUMENT, {"itself excluded"}, [&] { comm.shrink(comm.failed_ranks()); });
      return;
    }
    EXPECT_THAT(comm.failed_ranks(), ElementsAre(1));
    expect_usable(comm.shrink(std::array{1}));
    ++*shrunk;
  });
}

TEST(Recovery, ARankThatWasLateElsewhereAndHasComeBackIsNotBlamed) {
  const Shared<std::atomic<bool>> has_timed_out;
  on_ranks(3, [&](Comm& comm) {
    const Comm side = comm.split(comm.rank() == 0 ? 1 : 0).value();
    if (comm.rank() == 1) {
      side.set_timeout(0.3);
      expect_error(TUTTI_TIMEOUT, {"world rank 2"}, [&] { side.barrier(); });
      EXPECT_THAT(comm.failed_ranks(), ElementsAre(2));
      *has_timed_out = true;
    }
    eventually([&] { return has_timed_out->load(); });
    for (int call = 0; call < 2; ++call) comm.barrier();
    EXPECT_THAT(comm.failed_ranks(), testing::IsEmpty());
    comm.barrier();
  });
}

TEST(TwoHostRecovery, AFaultOnEachLeavesTheOthersTogether) {
  const Id id = create_id();
  std::list<Child> frozen;
  std::list<Child> survivors;
  for (int rank = 0; rank < 4; ++rank) {
    const bool freezes = rank == 0 || rank == 3;
    (freezes ? frozen : survivors).emplace_back([&] {
      const Comm comm(id, rank, 4, {.host = rank < 2 ? "a" : "b"});
      comm.barrier();
      if (freezes) suffer_soon(SIGSTOP);
      std::this_thread::sleep_for(freezes ? 1h : 300ms);
      comm.set_timeout(0.5);
      expect_error(
          TUTTI_TIMEOUT, {"ranks 0, 3 are"}, [&] { comm.barrier(); }, 1s + kPromptly);
      const Comm rest = carry_on(comm);
      EXPECT_EQ(rest.size(), 2);
      expect_usable(rest);
    });
  }
  for (Child& survivor : survivors) survivor.expect_success();
}

TEST(Recovery, AnotherThreadAbortsAShrink) {
  const Shared<std::atomic<bool>> has_given_up;
  on_ranks(2, [&](Comm& comm) {
    comm.barrier();
    if (comm.rank() == 0) {
      const std::jthread impatient([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); comm.abort()) std::this_thread::sleep_for(100ms);
      });
      expect_error(TUTTI_ABORTED, {"aborted"}, [&] { comm.shrink({}); });
      *has_given_up = true;
    }
    eventually([&] { return has_given_up->load(); });
  });
}

TEST(Recovery, AnAbortedRankHasNotFailedUntilItLeaves) {
  on_ranks(3, [](Comm& comm) {
    comm.barrier();
    comm.abort();
    EXPECT_THAT(comm.failed_ranks(), testing::IsEmpty());
    const Comm again = comm.shrink({});
    expect_usable(again);
    comm.rank() == 2 ? comm.destroy() : await_death_of(comm, 2);
    again.barrier();
  });
}

TEST(Recovery, ADisagreementFailsTheShrinkAndARetryWorks) {
  const Shared<std::atomic<int>> refused;
  in_processes(4,
               [&](Comm& comm) {
                 comm.barrier();
                 if (comm.rank() == 3) suffer(SIGKILL);
                 await_death_of(comm, 3);
                 // Rank 2 would also drop rank 1, which the others want to keep.
                 const std::vector<int> excluded = comm.rank() == 2 ? std::vector{3, 1} : std::vector{3};
                 expect_error(
                     TUTTI_MISMATCH, {"excludes other ranks", "retry"}, [&] { comm.shrink(excluded); },
                     2s + kPromptly);
                 // A peer that has already begun its retry would give another error.
                 ++*refused;
                 eventually([&] { return *refused == 3; });
                 const Comm rest = carry_on(comm);
                 EXPECT_EQ(rest.size(), 3);
                 expect_usable(rest);
               },
               {}, {3});
}

TEST(Recovery, AFurtherLossFailsTheShrinkAndARetryWorks) {
  for (const int signal : {SIGKILL, SIGSTOP})
    for (const int second : {0, 3})
      in_processes(
          5,
          [&](Comm& comm) {
            comm.barrier();
            if (comm.rank() == 1) suffer(SIGKILL);
            await_death_of(comm, 1);
            if (comm.rank() == second) suffer(signal);
            const Options options{.timeout_seconds = kSanitized ? 3.0 : 1.0};
            // The first survivor to time out ends the attempt for the others.
            const auto is_fitting = [&](const Error& error) {
              return error.status() == TUTTI_PEER_LOST ||
                     (signal == SIGSTOP && error.status() == TUTTI_TIMEOUT);
            };
            EXPECT_THAT(
                [&] { comm.shrink(std::array{1}, signal == SIGKILL ? Options{} : options); },
                testing::Throws<Error>(testing::AllOf(
                    testing::Truly(is_fitting),
                    testing::Property(&Error::what,
                                      testing::HasSubstr("rank " + std::to_string(second) + " (pid")))));
            const Comm rest = carry_on(comm);
            EXPECT_EQ(rest.size(), 3);
            expect_usable(rest);
          },
          {}, {1, second});
}

TEST(Recovery, AHealthyCommunicatorShrinksManyWaysAndLivesOn) {
  on_ranks(4, [](Comm& comm) {
    for (const int excluded : {3, 0, 3, 1}) {
      if (comm.rank() != excluded) expect_usable(comm.shrink(std::array{excluded, excluded}));
      expect_usable(comm);
    }
    expect_error(TUTTI_INVALID_ARGUMENT, {"rank 4 does not exist"}, [&] { comm.shrink(std::array{4}); });
    tutti_comm* child = nullptr;
    expect_status(tutti_comm_shrink(comm.get(), &child, nullptr, 1, nullptr), TUTTI_INVALID_ARGUMENT,
                  {"excluded"});
    expect_status(tutti_comm_shrink(comm.get(), &child, nullptr, -1, nullptr), TUTTI_INVALID_ARGUMENT,
                  {"count"});
  });
}

TEST(Recovery, NewcomersJoinAShrunkCommunicator) {
  const Shared<std::atomic<bool>> invited;
  const Shared<Id> id;
  Child newcomers([&] {
    eventually([&] { return invited->load(); });
    in_children(2, [&](int index) { expect_collectives(Comm(*id, 2 + index, 4), 1001); });
  });
  in_processes(3,
               [&](Comm& comm) {
                 comm.barrier();
                 if (comm.rank() == 0) suffer(SIGKILL);
                 await_death_of(comm, 0);
                 const Comm two = carry_on(comm);
                 expect_error(TUTTI_INVALID_ARGUMENT, {"must be 2 to"}, [&] { two.grow(1); });
                 expect_error(TUTTI_INVALID_ARGUMENT, {"no id"}, [&] { two.grow(4); });
                 expect_error(TUTTI_INVALID_ARGUMENT, {"different ids"}, [&] { two.grow(4, create_id()); });
                 expect_error(
                     TUTTI_TIMEOUT, {"rank 2 of 3 did not join"},
                     [&] {
                       two.grow(3, two.rank() == 0 ? std::optional(create_id()) : std::nullopt,
                                {.timeout_seconds = 0.5});
                     },
                     1s + kPromptly);
                 if (two.rank() == 1) {
                   *id = create_id();
                   *invited = true;
                 }
                 const Comm four = two.grow(4, two.rank() == 1 ? std::optional(*id) : std::nullopt);
                 EXPECT_EQ(four.rank(), two.rank());
                 expect_collectives(four, 1001);
                 expect_usable(two);
               },
               {}, {0});
  newcomers.expect_success();
}

TEST(Recovery, AFailedCallLeavesItsInputAndThenTouchesNothing) {
  in_processes(3,
               [](Comm& comm) {
                 const Words original = words_of(comm.rank(), 2'000'000);
                 const Words in(original.begin(), original.end());
                 Words out(in.size());
                 comm.barrier();
                 if (comm.rank() == 1) suffer_soon(SIGKILL);
                 expect_error(TUTTI_PEER_LOST, {}, [&] {
                   for (;;) comm.all_reduce(in, out);
                 });
                 std::ranges::fill(out, 7);
                 expect_usable(carry_on(comm));
                 EXPECT_TRUE(same(in, original));
                 EXPECT_TRUE(same(out, Words(out.size(), 7)));
               },
               {}, {1});
}

TEST(Recovery, AnotherThreadAbortsAStartUp) {
  // This loads libfabric if it is needed, which nothing can interrupt.
  Comm::create_all(1);
  for (const bool first_rank_is_frozen : {false, true}) {
    const Id id = create_id();
    std::optional<Child> first;
    if (first_rank_is_frozen) {
      first.emplace([&] {
        suffer_soon(SIGSTOP);
        const Comm never(id, 0, 3);
      });
      std::this_thread::sleep_for(300ms);
    }
    const std::jthread joiner([&](const std::stop_token& stop) {
      const Interruptible interruptible(stop);
      expect_error(TUTTI_ABORTED, {"rank 1 was interrupted"}, [&] { const Comm never(id, 1, 3); });
    });
    std::this_thread::sleep_for(100ms);
  }
}

TEST(Recovery, AbortNeedsNoPeer) {
  in_processes(3,
               [](Comm& comm) {
                 comm.barrier();
                 if (comm.rank() > 0) suffer(comm.rank() == 1 ? SIGSTOP : SIGKILL);
                 const Stream stream;
                 Words data(5'000'000);
                 const Request request = comm.on(stream).send(data, 1);
                 EXPECT_FALSE(request.wait_for(100ms));
                 expect_error(TUTTI_ABORTED, {}, [&] {
                   comm.abort();
                   comm.destroy();
                   stream.synchronize();
                 });
               },
               {}, {1, 2});
}

TEST(Recovery, ExitWithoutDestroyIsClean) {
  if (kSanitized) GTEST_SKIP() << "what the threads of a parent hold at a fork counts as a leak";
  in_processes(3, [](Comm& comm) {
    const Comm half = comm.split(comm.rank() % 2).value();
    const Stream stream;
    Words data = words_of(comm.rank(), 300'000);
    comm.on(stream).all_reduce(data).wait();
    EXPECT_TRUE(same(data, sums_of(3, data.size())));
    // A child's exit handlers must leave its parent's sockets alone.
    Child([] { std::exit(0); }).expect_success();
    expect_usable(comm);
    comm.on(stream).recv(data, (comm.rank() + 1) % 3);
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  });
}

}  // namespace
}  // namespace tutti::test
