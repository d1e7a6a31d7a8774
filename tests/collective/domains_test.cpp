// Real ranks that pose as those of machines with several sockets, nodes and caches, or that have threads.
#include <fmt/core.h>
#include <thread>

#include "base/machine.hpp"
#include "support/conformance.hpp"
#include "support/process_state.hpp"
#include "support/reference_bits.hpp"

namespace tutti::test {
namespace {

// As HWLOC_SYNTHETIC describes it.
struct SyntheticMachine {
  const char* name;
  const char* description;
};

constexpr std::array kSyntheticMachines{
    SyntheticMachine{"TwoEpycs", "pack:2 numa:1 l3:8 core:8 pu:2"},
    SyntheticMachine{"TwoXeonsWithSubNumaClusters", "pack:2 l3:1 numa:2 core:14 pu:2"}};

class InDomains : public testing::TestWithParam<SyntheticMachine> {};
INSTANTIATE_TEST_SUITE_P(Machines, InDomains, testing::ValuesIn(kSyntheticMachines),
                         [](const auto& instance) { return instance.param.name; });

void expect_results_and_bits(Comm& comm) {
  EXPECT_GT(core::machine_map().posed_processors, 100);
  int root = 0;
  for (const std::size_t count : {1, 29, 70'001 / comm.size()})
    expect_collectives(comm, count, comm.rank() % 3 == 1, (root += 5) % comm.size());
  for (const tutti_type type : {TUTTI_F32, TUTTI_BF16})
    for (const std::size_t count : {1, 301}) expect_reference_bits(comm, type, TUTTI_SUM, count);
}

// A process reads its machine once, so this one must not have had a rank.
TEST_P(InDomains, ResultsAndBitsStayTheSame) {
  const Variable machine("HWLOC_SYNTHETIC", GetParam().description);
  const Variable components("HWLOC_COMPONENTS", "synthetic");
  for (const char* layout : {"7", "12", "32", "6+5"})
    for (const char* algorithm : {"auto", "auto/domains", "auto/domains/pushed"}) {
      if (kSanitized && layout != std::string_view("7")) continue;
      SCOPED_TRACE(fmt::format("{} on {}", algorithm, layout));
      const Variable hosts("TEST_HOSTS", layout);
      in_processes(core::Cluster::parse(layout).ranks(), expect_results_and_bits,
                   {.staging_bytes = kSmallStaging, .algorithm = algorithm});
    }
}

constexpr std::size_t kLongCount = 1'100'003;

std::ptrdiff_t threads_started_by(const std::function<void()>& calls) {
  const std::ptrdiff_t before = running_threads();
  calls();
  return running_threads() - before;
}

TEST(Threads, ChangeNeitherResultsNorBits) {
  const Variable threads("TUTTI_THREADS", "3");
  for (const char* layout : {"3", "2+1"}) {
    const Variable hosts("TEST_HOSTS", layout);
    on_ranks(3, [](Comm& comm) {
      expect_collectives(comm, kLongCount, comm.rank() == 1, 2);
      if (!kSanitized) expect_reference_bits(comm, TUTTI_BF16, TUTTI_AVG, 700'001);
    });
  }
}

TEST(Threads, PutAndGet) {
  const Variable threads("TUTTI_THREADS", "3");
  on_ranks(3, [](Comm& comm) {
    const SharedArray<Word> memory(kLongCount + 1);
    tutti_window* window = nullptr;
    comm.register_window(memory, window);
    Words words = words_of(comm.rank(), kLongCount);
    comm.put(words, (comm.rank() + 1) % 3, window, 1);
    comm.barrier();
    comm.get(words, (comm.rank() + 2) % 3, window, 1);
    EXPECT_TRUE(same(words, words_of((comm.rank() + 1) % 3, kLongCount)));
    EXPECT_EQ(memory[0], 0U);
    comm.deregister_window(window);
  });
}

TEST(Threads, CombineLocally) {
  const Variable threads("TUTTI_THREADS", "3");
  in_processes(1, [](Comm& /*comm*/) {
    Words sums = words_of(0, kLongCount);
    const Words other = words_of(1, kLongCount);
    EXPECT_GE(threads_started_by([&] {
                check(tutti_reduce_local(other.data(), sums.data(), kLongCount, TUTTI_U32, TUTTI_SUM));
              }),
              2);
    EXPECT_TRUE(same(sums, sums_of(2, kLongCount)));
  });
}

TEST(Threads, StartOnlyForLongCallsAndWhereProcessorsAreFree) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer has threads of its own";
  const auto expect_helpers = [](int ranks, bool has_some) {
    in_processes(ranks, [&](Comm& comm) {
      EXPECT_EQ(threads_started_by([&] { expect_collectives(comm, 1001); }), 0);
      EXPECT_EQ(threads_started_by([&] { expect_collectives(comm, kLongCount / ranks); }) > 0, has_some);
    });
  };
  cpu_set_t two{};
  ASSERT_EQ(sched_getaffinity(0, sizeof two, &two), 0);
  for (int processor = 0; CPU_COUNT(&two) > 2; ++processor) CPU_CLR(processor, &two);
  if (CPU_COUNT(&two) < 2 || core::processor_quota().processors < 2) GTEST_SKIP() << "needs two processors";
  in_children(1, [&](int /*child*/) {
    ASSERT_EQ(sched_setaffinity(0, sizeof two, &two), 0);
    unsetenv("OMP_NUM_THREADS");
    expect_helpers(1, true);
    expect_helpers(2, false);
    const Variable limit("OMP_NUM_THREADS", "1");
    expect_helpers(1, false);
  });
}

}  // namespace
}  // namespace tutti::test
