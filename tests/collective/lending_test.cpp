// Buffers from the shareable allocator, which peers read where they lie although nobody has registered them.
#include <sys/resource.h>

#include "support/conformance.hpp"
#include "support/process_state.hpp"

namespace tutti::test {
namespace {

// Otherwise the choice would depend on the machine's caches.
const Options kAlwaysLend{.algorithm = "auto/window"};
constexpr std::size_t kLentCount = 70'001;

std::size_t mapped_allocation_bytes() { return shared_bytes("tutti-memory", "Size:"); }

void expect_gathered(const Comm& comm, std::span<Word> in, std::size_t first = 0) {
  std::ranges::copy(words_of(comm.rank(), in.size(), first), in.begin());
  Words out(in.size() * comm.size());
  comm.all_gather(in, out);
  for (int rank = 0; rank < comm.size(); ++rank)
    EXPECT_TRUE(same(std::span(out).subspan(rank * in.size(), in.size()), words_of(rank, in.size(), first)));
}

TEST(Lending, CarriesEveryCollective) {
  for (const int ranks : {2, 3}) {
    for (const char* algorithm : {"auto", "auto/window", "two_shot/window"}) {
      on_ranks(ranks,
               [](Comm& comm) {
                 const SharedArray<Word> memory(arena_words(comm.size(), kLentCount) + 3);
                 for (const bool in_place : {false, true, comm.rank() == 1})
                   expect_collectives(comm, std::span(memory).subspan(comm.rank()), kLentCount, in_place, 1);
               },
               {.algorithm = algorithm});
    }
  }
}

TEST(Lending, StagesNothingUnlessARankHasOrdinaryMemory) {
  in_processes(
      3,
      [](Comm& comm) {
        const SharedArray<Word> memory(kLentCount);
        Words plain(kLentCount);
        expect_gathered(comm, memory);
        EXPECT_GT(mapped_allocation_bytes(), 3 * kLentCount * sizeof(Word));
        const std::size_t unstaged = resident_segment_bytes();
        expect_gathered(comm, comm.rank() == 1 ? std::span(plain) : std::span(memory), 1);
        EXPECT_GT(resident_segment_bytes(), unstaged + 200'000);
      },
      kAlwaysLend);
}

TEST(Lending, BeginsSoonAfterTheFirstAllocation) {
  in_processes(
      2,
      [](Comm& comm) {
        Words plain(kLentCount);
        expect_gathered(comm, plain);
        const SharedArray<Word> memory(kLentCount);
        for (std::size_t call = 0; call < 16; ++call) expect_gathered(comm, memory, call);
        EXPECT_GT(mapped_allocation_bytes(), 2 * kLentCount * sizeof(Word));
        comm.barrier();
      },
      kAlwaysLend);
}

TEST(Lending, UnmapsWhatIsFreedWithoutAFurtherCall) {
  in_processes(
      2,
      [](Comm& comm) {
        std::ptrdiff_t descriptors = 0;
        for (std::size_t turn = 0; turn < 20; ++turn) {
          const SharedArray<Word> memory(kLentCount);
          tutti_window* window = nullptr;
          if (turn % 2 == 1) comm.register_window(memory, window);
          expect_gathered(comm, memory, turn);
          if (turn % 2 == 1) comm.deregister_window(window);
          if (turn == 0) descriptors = open_descriptors() - 1;
        }
        EXPECT_TRUE(eventually([] { return mapped_allocation_bytes() == 0; }));
        EXPECT_EQ(open_descriptors(), descriptors);
      },
      kAlwaysLend);
}

TEST(Lending, StagesForAWhileIfARankHasNoDescriptorLeft) {
  in_processes(
      3,
      [](Comm& comm) {
        const SharedArray<Word> memory(kLentCount);
        rlimit usual{};
        getrlimit(RLIMIT_NOFILE, &usual);
        const rlimit none{0, usual.rlim_max};
        if (comm.rank() == 1) setrlimit(RLIMIT_NOFILE, &none);
        expect_gathered(comm, memory);
        setrlimit(RLIMIT_NOFILE, &usual);
        expect_gathered(comm, memory, 1);
        EXPECT_LT(mapped_allocation_bytes(), 2 * kLentCount * sizeof(Word));
        for (int call = 0; call < 100; ++call) comm.all_reduce(memory);
        EXPECT_GT(mapped_allocation_bytes(), 3 * kLentCount * sizeof(Word));
        // A peer that has gone on to free its memory is no longer mapped.
        comm.barrier();
      },
      kAlwaysLend);
}

TEST(Lending, LetsOneThreadDriveAllRanks) {
  const std::vector<Comm> comms = Comm::create_all(3, kAlwaysLend);
  const SharedArray<Word> memory(3 * kLentCount);
  const auto part_of = [&](int rank) { return std::span(memory).subspan(rank * kLentCount, kLentCount); };
  Group group;
  for (const Comm& comm : comms) {
    std::ranges::copy(words_of(comm.rank(), kLentCount), part_of(comm.rank()).begin());
    comm.all_reduce(part_of(comm.rank()));
  }
  group.end();
  for (const Comm& comm : comms) EXPECT_TRUE(same(part_of(comm.rank()), sums_of(3, kLentCount)));
}

}  // namespace
}  // namespace tutti::test
