#include <malloc.h>
#include <sched.h>

#include <csignal>
#include <thread>

#include "support/conformance.hpp"
#include "support/namespaces.hpp"
#include "support/process_state.hpp"

namespace tutti::test {
namespace {

using Ranks = std::vector<int>;

// Checks that `group` is these ranks of `world`, in this order.
void expect_members(const Calls<false>& group, const Comm& world, const Ranks& members) {
  Ranks found(group.size());
  const std::array own{world.rank()};
  group.all_gather(own, found);
  ASSERT_EQ(found, members);
  EXPECT_EQ(members[group.rank()], world.rank());

  const core::Cluster cluster = cluster_for(world.size());
  const auto is_local = [&](int rank) { return cluster.host_of(rank) == cluster.host_of(world.rank()); };
  EXPECT_EQ(group.local_size(), std::ranges::count_if(members, is_local));
  EXPECT_EQ(group.local_rank(), std::count_if(members.begin(), members.begin() + group.rank(), is_local));
  for (int rank = 0; rank < group.size(); ++rank) EXPECT_EQ(group.translate_rank(rank, world), members[rank]);
  for (int rank = 0; rank < world.size(); ++rank) {
    const auto place = std::ranges::find(members, rank);
    EXPECT_EQ(world.translate_rank(rank, group),
              place == members.end() ? TUTTI_NO_RANK : place - members.begin());
  }
}

TEST(Subgroups, SplitByColorAndKey) {
  on_ranks(7, [](Comm& world) {
    const int rank = world.rank();
    const auto half = world.split(rank == 4 ? TUTTI_NO_COLOR : rank % 2 * 1000, rank == 1   ? 5
                                                                                : rank == 6 ? -5
                                                                                            : 0);
    ASSERT_EQ(half.has_value(), rank != 4);
    if (half) {
      expect_members(*half, world, rank % 2 == 0 ? Ranks{6, 0, 2} : Ranks{3, 5, 1});
      expect_collectives(*half, 1001, false, 2);
      const auto quarter = half->split(half->rank() / 2, -half->rank());
      ASSERT_TRUE(quarter);
      const std::array<Ranks, 7> wanted{{{0, 6}, {1}, {2}, {5, 3}, {}, {5, 3}, {0, 6}}};
      expect_members(*quarter, world, wanted[rank]);
    }
    expect_usable(world);
  });
}

TEST(Subgroups, AreMadeByTheirMembersAloneAndOutliveTheirParent) {
  on_ranks(5, [](Comm& world) {
    const Ranks members{4, 0, 3};
    if (world.rank() == 1 || world.rank() == 2) return;
    const Comm group = world.subset(members, 0, {.algorithm = "ring"});
    expect_members(group, world, members);
    world.destroy();
    expect_collectives(group, 70'001, true, 1);
  });
}

TEST(Subgroups, WithOneListCanBeMadeAtOnceUnderDifferentTags) {
  on_ranks(3, [](Comm& world) {
    std::array<std::jthread, 3> threads;
    for (int tag = 0; tag < 3; ++tag) {
      threads[tag] = std::jthread([&world, tag] {
        std::array sum{tag};
        world.subset(Ranks{2, 1, 0}, tag).all_reduce(sum);
        EXPECT_EQ(sum[0], 3 * tag);
      });
    }
  });
}

TEST(Subgroups, GoByName) {
  on_ranks(5, [](Comm& world) {
    const Ranks members = world.rank() % 2 == 0 ? Ranks{4, 2, 0} : Ranks{1, 3};
    world.create_group("tensor", members);
    world.create_group(std::string(127, 'p'), Ranks{0, 1, 2, 3, 4});
    expect_members(world.group("tensor"), world, members);
    tutti_comm* found = nullptr;
    check(tutti_named_group_find(world.get(), &found, nullptr));
    EXPECT_EQ(found, world.get());

    expect_error(TUTTI_INVALID_ARGUMENT, {"'tensor' exists"}, [&] { world.create_group("tensor", members); });
    expect_status(tutti_comm_destroy(world.group("tensor").get()), TUTTI_INVALID_ARGUMENT,
                  {"tutti_named_group_destroy"});
    world.destroy_group("tensor");
    expect_error(TUTTI_INVALID_ARGUMENT, {"no group named 'tensor'"}, [&] { world.group("tensor"); });
    expect_usable(world.create_group("tensor", members));
  });
}

TEST(Job, MayComeFromAHeaderWithFewerRanks) {
  const auto job = std::make_unique<tutti_job>();
  job->size = offsetof(tutti_job, hosts) + 1024 * sizeof(int);
  job->hosts[1024] = 77;
  const Variable rank("RANK", "3");
  const Variable address("TUTTI_MEETING", "127.0.0.1:1");
  const Variable fitting("WORLD_SIZE", "1024");
  EXPECT_EQ(tutti_job_from_env(job.get()), TUTTI_OK);
  EXPECT_EQ(job->ranks, 1024);
  const Variable too_many("WORLD_SIZE", "1025");
  expect_status(tutti_job_from_env(job.get()), TUTTI_INVALID_ARGUMENT, {"TUTTI_MAX_RANKS is 1025 or more"});
  EXPECT_EQ(job->hosts[1024], 77);
}

TEST(GroupTable, AnswersBeforeAnyRankHasJoined) {
  const int unknown = TUTTI_NO_RANK;
  const tutti_job job{sizeof job, 3, 5, unknown, unknown, 7, {unknown, unknown, unknown, unknown, unknown}};
  const detail::Handle<tutti_group_table, tutti_group_table_destroy> owner(
      detail::create(tutti_group_table_create, &job));
  tutti_group_table* const table = owner.get();
  const Ranks members{4, 1, 3};
  check(tutti_group_table_declare(table, "g", members.data(), 3));
  expect_status(tutti_group_table_declare(table, "g", members.data(), 3), TUTTI_INVALID_ARGUMENT, {"exists"});
  EXPECT_EQ(tutti_last_cause(), TUTTI_CAUSE_OTHER);
  EXPECT_EQ(tutti_group_table_declare(table, "h", members.data(), 2), TUTTI_INVALID_ARGUMENT);
  EXPECT_EQ(tutti_last_cause(), TUTTI_CAUSE_NOT_A_MEMBER);

  tutti_job group = job;
  Ranks found(5);
  check(tutti_group_table_describe(table, "g", nullptr, &group, found.data()));
  EXPECT_EQ(found, (Ranks{4, 1, 3, 0, 0}));
  EXPECT_EQ((Ranks{group.rank, group.ranks, group.local_rank, group.local_ranks}),
            (Ranks{2, 3, unknown, unknown}));
  check(tutti_group_table_describe(table, "g", Ranks{0, 0, 2, 2, 2}.data(), &group, nullptr));
  EXPECT_EQ((Ranks{group.local_rank, group.local_ranks}), (Ranks{1, 2}));
  EXPECT_EQ(Ranks(group.hosts, group.hosts + 3), (Ranks{0, 1, 0}));

  void* attachment = nullptr;
  int count = 0;
  check(tutti_group_table_attach(table, "g", &found));
  check(tutti_group_table_list(table, &attachment, 1, &count));
  EXPECT_EQ(count, 1);
  EXPECT_EQ(attachment, &found);

  const std::uint64_t first_identity = group.identity;
  check(tutti_group_table_remove(table, "g"));
  EXPECT_EQ(tutti_group_table_attachment(table, "g", &attachment), TUTTI_INVALID_ARGUMENT);
  EXPECT_EQ(tutti_last_cause(), TUTTI_CAUSE_UNKNOWN_GROUP);
  check(tutti_group_table_declare(table, "g", members.data(), 3));
  check(tutti_group_table_describe(table, "g", nullptr, &group, nullptr));
  EXPECT_NE(group.identity, first_identity);
}

TEST(Subgroups, RefuseBadArgumentsWithoutATrace) {
  on_ranks(3, [](Comm& world) {
    const int rank = world.rank();
    const auto expect_refused = [](const char* words, const std::function<void()>& action) {
      expect_error(TUTTI_INVALID_ARGUMENT, {words}, action);
    };
    expect_refused("rank 3 does not exist", [&] { world.subset(Ranks{rank, 3}); });
    expect_refused("listed twice", [&] { world.subset(Ranks{rank, rank}); });
    expect_refused("only the members", [&] { world.create_group("g", Ranks{(rank + 1) % 3}); });
    expect_refused("the count is 0", [&] { world.subset({}); });
    expect_refused("the color is -2", [&] { world.split(-2); });
    expect_refused("'fast'", [&] { world.split(0, 0, {.algorithm = "fast"}); });
    expect_refused("keeps its host", [&] { world.split(0, 0, {.host = "another"}); });
    expect_refused("too long", [&] { world.create_group(std::string(128, 'x'), Ranks{rank}); });
    expect_refused("empty", [&] { world.destroy_group(""); });
    expect_refused("rank -1 does not exist", [&] { world.translate_rank(-1, world); });
    expect_refused("unrelated", [&] { world.translate_rank(0, Comm::create_all(1)[0]); });
    expect_usable(world.create_group("g", Ranks{0, 1, 2}));
    expect_usable(world);
  });
}

TEST(Subgroups, NameAMemberThatIsDeadAndARankThatDoesNotSplit) {
  in_processes(
      4,
      [](Comm& world) {
        world.barrier();
        if (world.rank() == 3) kill(getpid(), SIGKILL);
        EXPECT_THAT(
            [&] {
              world.subset(Ranks{1, 3, 0, 2});
            },
            testing::ThrowsMessage<Error>(testing::ContainsRegex("rank 3 .pid.* was killed.*as rank 1")));
      },
      {.timeout_seconds = 20}, {3});
  on_ranks(3, [](Comm& world) {
    expect_error(TUTTI_MISMATCH, {"comm_split()", "barrier()"},
                 [&] { world.rank() == 2 ? world.barrier() : void(world.split(0)); });
  });
}

// Rank 1 never calls, so the others are at the meeting when rank 2 dies. In the second order, it keeps that.
TEST(Subgroups, NameAMemberWhoseHostLeavesTheMeetingByItsRankInTheParent) {
  const Variable hosts("TEST_HOSTS", "1+1+1");
  for (const Ranks& order : {Ranks{0, 2, 1}, Ranks{2, 0, 1}}) {
    const Shared<std::atomic<bool>> is_over;
    in_processes(
        3,
        [&](Comm& world) {
          world.barrier();
          if (world.rank() == 1) return void(eventually([&] { return is_over->load(); }));
          if (world.rank() == 2) suffer_soon(SIGKILL);
          EXPECT_THAT([&] { world.subset(order); },
                      testing::ThrowsMessage<Error>(testing::ContainsRegex("rank 2 .pid [^)]*. was killed")));
          *is_over = true;
        },
        {.timeout_seconds = 20}, {2});
  }
}

TEST(Subgroups, LeadAChainOfWaitsToAFrozenMemberThatCameFirst) {
  const Variable hosts("TEST_HOSTS", "2+1");
  in_processes(
      3,
      [](Comm& world) {
        world.barrier();
        if (world.rank() == 0) suffer_soon(SIGSTOP);
        if (world.rank() == 1) std::this_thread::sleep_for(250ms);
        if (world.rank() == 2) world.set_timeout(1.5);
        std::array<int, 1> never_sent{};
        EXPECT_THAT(
            [&] {
              world.rank() == 2 ? world.recv(never_sent, 1)
                                : void(world.subset(Ranks{0, 1}, 0, {.timeout_seconds = 2}));
            },
            testing::ThrowsMessage<Error>(testing::ContainsRegex("rank 0 .pid [^)]*. is (frozen|silent)")));
      },
      {.timeout_seconds = 20}, {0});
}

TEST(Subgroups, OfARankThatIsLeftAloneNeedNoInterfaceToBeUp) {
  if (kForksOnce) GTEST_SKIP() << "ThreadSanitizer cannot follow a fork of several threads";
  if (!may_enter_namespaces(CLONE_NEWNET)) GTEST_SKIP() << "this user may not create network namespaces";
  in_children(1, [](int) {
    const TwoHosts hosts;
    in_processes(2,
                 [](Comm& world) {
                   const Comm alone = world.subset(Ranks{world.rank()});
                   world.barrier();
                   if (world.rank() != 0) return;
                   TwoHosts::cut_wire();
                   expect_usable(alone.subset(Ranks{0}));
                 },
                 {.transport = "tcp"});
  });
}

TEST(Subgroups, AreNamedByTheirWorldRanksToo) {
  on_ranks(3, [](Comm& world) {
    if (world.rank() != 2)
      expect_error(TUTTI_TIMEOUT, {"rank 0 of 3", "rank 2 of the world", "same list"}, [&] {
        world.subset(Ranks{2, 0, 1}, 0, {.timeout_seconds = kSanitized ? 2 : 0.5});
      });
    world.barrier();
    const Comm group = world.subset(Ranks{2, 0, 1}, 1);
    if (world.rank() != 2)
      expect_error(TUTTI_PEER_LOST, {"rank 0 (pid", "world rank 2"}, [&] { group.barrier(); });
  });
}

TEST(Subgroups, ShareTheirWorldsAbortAndAuditIfNamed) {
  on_ranks(2, [](Comm& world) {
    const Comm group = world.create_group("both", Ranks{0, 1});
    if (world.rank() == 0) world.abort();
    expect_error(world.rank() == 0 ? TUTTI_ABORTED : TUTTI_PEER_LOST, {"aborted"}, [&] { group.barrier(); });
  });
  on_ranks(2, [](Comm& world) {
    expect_error(TUTTI_MISMATCH, {"root 0", "root 1"}, [&] {
      std::array value{1};
      world.create_group("both", Ranks{0, 1}).broadcast(value, world.rank());
      world.barrier();
      world.destroy();
    });
  });
}

TEST(Subgroups, AThousandLeakNothing) {
  in_processes(3, [](Comm& world) {
    const auto make_and_destroy = [&](int first, int count) {
      for (int index = first; index < first + count; ++index) {
        const std::string name = "group " + std::to_string(index);
        if (index % 2 == 0) {
          expect_usable(world.create_group(name, Ranks{2, 0, 1}));
          world.destroy_group(name);
        } else if (const auto group = world.split(0, world.rank() * index % 3)) {
          expect_usable(*group);
        }
      }
      // Sockets stay open until their last bytes are acknowledged.
      std::this_thread::sleep_for(kPromptly / 2.0);
      world.barrier();
    };
    const auto holdings = [] {
      return std::tuple(open_descriptors(), running_threads(), mapped_segment_bytes());
    };
    make_and_destroy(0, 10);
    const auto before = holdings();
    const std::size_t heap = mallinfo2().uordblks;
    world.barrier();
    make_and_destroy(10, kSanitized ? 20 : 1000);
    EXPECT_EQ(holdings(), before);
    EXPECT_LT(mallinfo2().uordblks, heap + 48'000);
    world.barrier();
  });
}

}  // namespace
}  // namespace tutti::test
