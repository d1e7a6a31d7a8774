// Hosts that are short of something, or shared with other users.
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/futex.hpp"
#include "support/conformance.hpp"
#include "support/namespaces.hpp"
#include "support/process_state.hpp"
#include "support/recovery.hpp"

namespace tutti::test {
namespace {

constexpr uid_t kNobody = 65534;

void become(uid_t user) {
  ASSERT_EQ(setgroups(0, nullptr) | setgid(user) | setuid(user), 0);
  // The change has cleared both.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 1);
}

void limit(decltype(RLIMIT_AS) resource, rlim_t most) {
  const rlimit value{most, most};
  ASSERT_EQ(setrlimit(resource, &value), 0);
}

rlim_t address_space() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

// The limit bounds the numbers of descriptors, and inherited ones may lie far beyond this one.
rlim_t first_free_descriptor() {
  int number = 0;
  while (fcntl(number, F_GETFD) >= 0) ++number;
  return number;
}

// Rank 1 is squeezed less and less. Each job must work or fail on all ranks, and both must occur.
void expect_clean_outcomes(const std::vector<rlim_t>& allowances,
                           const std::function<void(rlim_t)>& squeeze) {
  const Variable patience("TUTTI_CONNECT_TIMEOUT", "");
  std::set<bool> outcomes;
  for (const rlim_t allowance : allowances) {
    const Id id = create_id();
    const Shared<std::atomic<int>> successes;
    in_children(3, [&](int rank) {
      Words data = words_of(rank, 300'001);
      const Words sums = sums_of(3, data.size());
      if (rank == 1) squeeze(allowance);
      try {
        const Comm comm(id, rank, 3, {.timeout_seconds = 1});
        const Stream stream;
        comm.on(stream).all_reduce(data).wait();
        EXPECT_EQ(data, sums);
        ++*successes;
      } catch (const Error& error) {
        EXPECT_THAT(error.status(), testing::AnyOf(TUTTI_SYSTEM_ERROR, TUTTI_PEER_LOST, TUTTI_TIMEOUT))
            << error.what();
      }
    });
    outcomes.insert(*successes == 3);
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

TEST(Limits, LittleMemory) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers reserve addresses of their own";
  expect_clean_outcomes({1 << 20, 12 << 20, 24 << 20, 32 << 20, 40 << 20, 400 << 20},
                        [](rlim_t bytes) { limit(RLIMIT_AS, address_space() + bytes); });
}

TEST(Limits, FewDescriptors) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  expect_clean_outcomes({0, 2, 4, 6, 8, 40},
                        [](rlim_t spare) { limit(RLIMIT_NOFILE, first_free_descriptor() + spare); });
}

// One rank is squeezed less and less, and lives on after its error. Nobody may have to wait for a timeout.
void expect_prompt_news(int squeezed, const std::vector<rlim_t>& allowances, const std::string& cause,
                        const std::function<void(rlim_t)>& squeeze, const Body& call = {}) {
  std::set<bool> outcomes;
  for (const rlim_t allowance : allowances) {
    const Id id = create_id();
    const Shared<std::atomic<int>> successes;
    const Shared<std::atomic<int>> finished;
    in_children(3, [&](int rank) {
      const Variable host("TUTTI_HOST", core::environment("TEST_HOSTS").empty()
                                            ? ""
                                            : std::to_string(cluster_for(3).host_of(rank)));
      std::optional<Comm> comm;
      if (call) comm.emplace(id, rank, 3).barrier();
      if (rank == squeezed) squeeze(allowance);
      // Rank 0 is then the one that makes the segment.
      if (rank != squeezed && squeezed == 0) std::this_thread::sleep_for(50ms);
      try {
        call ? call(*comm) : comm.emplace(id, rank, 3, Options{.timeout_seconds = 20}).barrier();
        ++*successes;
      } catch (const Error& error) {
        EXPECT_EQ(error.status(), TUTTI_SYSTEM_ERROR) << allowance << ": " << error.what();
        EXPECT_THAT(error.what(),
                    testing::ContainsRegex("rank " + std::to_string(squeezed) + " .*(" + cause + ")"));
      }
      ++*finished;
      EXPECT_TRUE(eventually([&] { return *finished == 3; }, 10s)) << allowance;
    });
    outcomes.insert(*successes == 3);
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

void spare_descriptors(rlim_t spare) {
  rlim_t most = 0;
  for (rlim_t found = 0; found < spare; ++most) found += fcntl(static_cast<int>(most), F_GETFD) < 0 ? 1 : 0;
  limit(RLIMIT_NOFILE, most);
}

void spare_memory(rlim_t bytes) { limit(RLIMIT_AS, address_space() + bytes); }

constexpr const char* kNoMemory = "memory|temporarily unavailable";

TEST(Shortages, WhileJoiningReachAllRanksAtOnce) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers need descriptors and addresses of their own";
  expect_prompt_news(0, {1, 3, 4, 5, 40}, "open files", spare_descriptors);
  expect_prompt_news(1, {1, 2, 40}, "open files", spare_descriptors);
  expect_prompt_news(0, {1 << 20, 22 << 20, 400 << 20}, kNoMemory, spare_memory);
}

TEST(Shortages, WhileJoiningReachOtherHostsAtOnce) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers need descriptors and addresses of their own";
  const Variable hosts("TEST_HOSTS", "2+1");
  expect_prompt_news(2, {1, 4, 5, 6, 40}, "open files", spare_descriptors);
  expect_prompt_news(2, {1 << 20, 400 << 20}, kNoMemory, spare_memory);
}

TEST(Shortages, WhileSplittingOrRegisteringReachAllRanksAtOnce) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers need descriptors and addresses of their own";
  const Body split = [](Comm& comm) { comm.split(0)->barrier(); };
  expect_prompt_news(0, {0, 5, 40}, "open files", spare_descriptors, split);
  expect_prompt_news(1, {1 << 20, 400 << 20}, kNoMemory, spare_memory, split);
  expect_prompt_news(1, {0, 40}, "open files", spare_descriptors, [](Comm& comm) {
    comm.subset(std::array{2, 0, 1});
  });
  // The allocation takes the first.
  expect_prompt_news(1, {1, 3, 4, 40}, "open files", spare_descriptors, [](Comm& comm) {
    const SharedArray<Word> memory(3);
    tutti_window* window = nullptr;
    comm.register_window(memory, window);
  });
}

TEST(Limits, ATinySharedMemoryFolderIsNeitherNeededNorLittered) {
  if (kSanitized) GTEST_SKIP() << "ThreadSanitizer cannot follow these forks";
  if (!may_enter_namespaces(CLONE_NEWNS)) GTEST_SKIP() << "needs a mount namespace";
  Child([] {
    ASSERT_TRUE(enter_namespaces(CLONE_NEWNS));
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=4k"), 0);
    in_processes(4,
                 [](Comm& comm) {
                   const SharedArray<Word> arena(arena_words(4, 200'000));
                   tutti_window* window = nullptr;
                   comm.register_window(arena, window);
                   expect_collectives(comm, arena, 200'000, false, 0);
                   comm.barrier();
                   if (comm.rank() > 0) suffer(SIGKILL);
                 },
                 {}, {1, 2, 3});
    EXPECT_TRUE(std::filesystem::is_empty("/dev/shm"));
  }).expect_success();
}

TEST(Limits, AnOrdinaryUserNeedsNoRightToReadItsPeers) {
  if (kSanitized) GTEST_SKIP() << "ThreadSanitizer cannot follow these forks";
  Child([] {
    if (geteuid() == 0) become(kNobody);
    prctl(PR_SET_DUMPABLE, 0);
    in_processes(3, [](Comm& comm) { expect_collectives(comm, 409'600); });
  }).expect_success();
}

TEST(Limits, AnotherUserCannotJoinEvenWithTheId) {
  if (geteuid() != 0) GTEST_SKIP() << "needs a second user";
  const Id id = create_id();
  Child leader([&] {
    become(kNobody);
    expect_usable(Comm(id, 0, 2));
  });
  std::this_thread::sleep_for(300ms);
  Child([&] {
    become(kNobody - 1);
    expect_error(TUTTI_SYSTEM_ERROR, {"another user"}, [&] { const Comm refused(id, 1, 2); });
    EXPECT_EQ(mapped_segment_bytes(), 0U);
  }).expect_success();
  Child([&] {
    become(kNobody);
    expect_usable(Comm(id, 1, 2));
  }).expect_success();
  leader.expect_success();
}

TEST(Limits, ManyRanksOnTwoCoresNameTheDeadAndCarryOn) {
  if (kSanitized) GTEST_SKIP() << "too large";
  Child([] {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = CPU_SETSIZE; CPU_COUNT(&cores) > 2;) CPU_CLR(--core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    in_processes(128,
                 [](Comm& comm) {
                   expect_collectives(comm, 3);
                   comm.barrier();
                   if (comm.rank() == 77) suffer(SIGKILL);
                   expect_error(
                       TUTTI_PEER_LOST, {"rank 77 (pid", "was killed"}, [&] { expect_usable(comm); }, 20s);
                   const Comm rest = carry_on(comm);
                   EXPECT_EQ(rest.size(), 127);
                   expect_usable(rest);
                 },
                 {}, {77});
  }).expect_success();
}

// The rounds of every communicator begin just below 2^32.
TEST(Limits, RoundsPassTwoToTheThirtySecondInEveryPool) {
  for (const std::size_t count : {1, 3001})
    for (const bool is_rooted : {false, true})
      on_ranks(3, [&](Comm& comm) {
        for (std::size_t call = 0; call < 600; ++call) {
          Words data = words_of(comm.rank(), count, call);
          is_rooted ? comm.broadcast(data, 1) : comm.all_reduce(data);
          ASSERT_TRUE(same(data, is_rooted ? words_of(1, count, call) : sums_of(3, count, call)));
        }
      });
}

TEST(Limits, AFutexRingsWhileItsWordWraps) {
  core::Futex futex;
  const std::uint32_t near_the_end = UINT32_MAX - 3;
  std::memcpy(static_cast<void*>(&futex), &near_the_end, sizeof futex);
  for (int turn = 0; turn < 4; ++turn) {
    const std::uint32_t armed = futex.arm();
    const std::jthread ringer([&] { futex.notify(); });
    // A ring that is lost makes the test run out of time.
    futex.sleep(armed, 1h);
  }
  EXPECT_LT(futex.arm(), 10U);
}

}  // namespace
}  // namespace tutti::test
