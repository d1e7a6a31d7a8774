// A program of its own, because it replaces the allocator.
#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "support/conformance.hpp"
#include "support/process_state.hpp"

namespace {
std::atomic<long> allocations{0};
// This thread's allocation of that number fails, counted from 1.
thread_local long failing_allocation = 0;
}  // namespace

[[gnu::visibility("default")]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (std::exchange(failing_allocation, std::max(failing_allocation - 1, 0L)) == 1) throw std::bad_alloc();
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace tutti::test {
namespace {

TEST(Resources, ARepeatedCallAllocatesNothing) {
  in_processes(3, [](Comm& comm) {
    Words in(300'000);
    Words out(300'000);
    const std::array<std::size_t, 3> counts{5, 5, 5};
    const PremulSum weighted(comm, Word{2});
    const moe::Exchange exchange(comm, {.experts = 5, .top_k = 2, .hidden = 3, .max_tokens = 1});
    const std::array ids{comm.rank(), 4};
    std::array<float, 3> token{};
    const auto allocations_in_calls = [&] {
      const long before = allocations;
      for (const std::size_t count : {3, 300'000}) {
        comm.all_reduce(std::span(in).first(count));
        comm.broadcast(std::span(in).first(count), 1);
        comm.all_to_all(std::span(in).first(count), std::span(out).first(count));
      }
      comm.all_reduce(in, weighted);
      comm.all_to_all_v(in, {counts}, out, {counts});
      if (comm.rank() == 0) comm.send(in, 1);
      if (comm.rank() == 1) comm.recv(out, 0);
      // The others then wait long enough to sleep.
      if (comm.rank() == 0) std::this_thread::sleep_for(10ms);
      const moe::Batch batch = exchange.dispatch({token, ids});
      exchange.combine(batch, {exchange.outputs(batch), token});
      comm.signal(comm.rank());
      comm.wait_signal(comm.rank());
      comm.barrier();
      return allocations - before;
    };
    EXPECT_GT(allocations_in_calls(), 0);
    for (int repeat = 0; repeat < 20; ++repeat) EXPECT_EQ(allocations_in_calls(), 0);
  });
}

TEST(Resources, ManyShapesOfCallAndFinishedRequestsAllocateNothing) {
  in_processes(1, [](Comm& comm) {
    Words words(1000);
    const Stream stream;
    const auto allocations_in_calls = [&] {
      const long before = allocations;
      for (std::size_t count = 1; count <= words.size(); ++count) {
        comm.all_reduce(std::span(words).first(count));
        comm.on(stream).broadcast(std::span(words).first(count), 0).wait();
      }
      return allocations - before;
    };
    EXPECT_GT(allocations_in_calls(), 0);
    EXPECT_EQ(allocations_in_calls(), 0);
  });
}

// Each job has another allocation of rank 1 fail. They run side by side, since a failed start-up lingers.
TEST(Resources, AnAllocationThatFailsNeitherAbortsItsRankNorStrandsTheOthers) {
  constexpr int kJobs = 32;
  const Shared<std::atomic<bool>> has_reached_the_end;
  for (int first = 1; !*has_reached_the_end; first += kJobs)
    in_children(kJobs, [&](int job) {
      const Shared<std::atomic<int>> finished;
      in_processes(2, [&](Comm& comm) {
        const SharedArray<Word> memory(3);
        tutti_comm* half = nullptr;
        tutti_window* window = nullptr;
        if (comm.rank() == 1) failing_allocation = first + job;
        tutti_status status = tutti_comm_split(comm.get(), &half, 0, 0, nullptr);
        if (status == TUTTI_OK) status = tutti_window_register(half, &window, memory.data(), sizeof(Word));
        if (std::exchange(failing_allocation, 0) > 0) *has_reached_the_end = true;
        if (status != TUTTI_OK) {
          EXPECT_THAT(tutti_last_error(), testing::ContainsRegex("rank 1 .*out of memory")) << first + job;
        }
        ++*finished;
        EXPECT_TRUE(eventually([&] { return *finished == 2; })) << first + job;
        tutti_comm_destroy(half);
      });
    });
}

TEST(Resources, TheWindowOfAnExchangeDoesNotGrowWithTheExperts) {
  const std::vector<Comm> comms = Comm::create_all(1);
  const auto window_bytes = [&](int experts, tutti_moe_layout layout) {
    const moe::Exchange exchange(comms[0], {experts, 8, 7168, 128, TUTTI_BF16, layout});
    return shared_bytes("tutti-memory", "Size:");
  };
  for (const auto layout : {TUTTI_MOE_PACKED, TUTTI_MOE_BATCHED, TUTTI_MOE_DEDUPLICATED}) {
    EXPECT_GT(window_bytes(8, layout), 0U);
    EXPECT_EQ(window_bytes(8, layout), window_bytes(4096, layout));
  }
  EXPECT_EQ(shared_bytes("tutti-memory", "Size:"), 0U);
}

TEST(Resources, StagingStaysUnderEightMebibytesPerRankAndIsMappedOnce) {
  constexpr std::size_t kLimit = 8 << 20;
  for (const int ranks : {1, 8, TUTTI_MAX_LOCAL_RANKS}) {
    const std::vector<Comm> comms = Comm::create_all(ranks);
    EXPECT_GT(mapped_segment_bytes(), 0U);
    EXPECT_LE(mapped_segment_bytes(), ranks * kLimit);
    EXPECT_LT(resident_segment_bytes(), (1U << 20) + ranks * 4096U);
  }
  in_threads(3, [&](Comm& comm) {
    expect_collectives(comm, 3'000'000);
    EXPECT_LE(mapped_segment_bytes(), 3 * kLimit);
  });
}

TEST(Resources, AHostMapsStagingForItsOwnRanksOnly) {
  const Variable hosts("TEST_HOSTS", "2");
  in_processes(34, [](Comm& comm) {
    expect_usable(comm);
    EXPECT_GT(mapped_segment_bytes(), 0U);
    EXPECT_LE(mapped_segment_bytes(), 2 * (8U << 20));
  });
}

}  // namespace
}  // namespace tutti::test
