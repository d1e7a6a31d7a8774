#include "support/conformance.hpp"
#include "support/process_state.hpp"

namespace tutti::test {
namespace {

const Options kPreferWindows{.algorithm = "auto/window"};

TEST(Windows, CarryEveryCollective) {
  for (const int ranks : {1, 2, 3, 5}) {
    for (const char* algorithm : {"auto/window,one_shot/window", "two_shot/window"}) {
      on_ranks(ranks,
               [](Comm& comm) {
                 // The window begins inside its allocation, and the buffers inside the window, differently on
                 // each rank.
                 const SharedArray<Word> memory(arena_words(comm.size(), 50'001) + 100);
                 const auto arena = std::span(memory).subspan(comm.rank(), memory.size() - 50);
                 tutti_window* window = nullptr;
                 comm.register_window(arena, window);
                 int root = 0;
                 for (const std::size_t count : {0, 1, 333, 50'001})
                   for (const bool in_place : {false, true, comm.rank() == 1})
                     expect_collectives(comm, arena.subspan(comm.rank()), count, in_place,
                                        root++ % comm.size());
                 comm.deregister_window(window);
                 expect_collectives(comm, arena, 333, false, 0);
               },
               {.staging_bytes = 1 << 20, .algorithm = algorithm});
    }
  }
}

TEST(Windows, CarryUnevenFormsAndPremultipliedSums) {
  on_ranks(
      3,
      [](Comm& comm) {
        const SharedArray<Word> memory(100);
        tutti_window* window = nullptr;
        comm.register_window(memory, window);
        const auto in = std::span(memory).first(50);
        const auto out = std::span(memory).last(50);
        std::ranges::copy(words_of(comm.rank(), 50), in.begin());

        const std::size_t own = comm.rank();
        const std::array<std::size_t, 3> sent{own + 1, own + 1, own + 1};
        const std::array<std::size_t, 3> offsets{20 + own, 10, 0};
        const std::array<std::size_t, 3> received{1, 2, 3};
        comm.all_to_all_v(in, {sent, offsets}, out, {received});
        EXPECT_TRUE(same(out.subspan(3, 3), words_of(2, 3, std::array{22, 10, 0}[own])));

        comm.all_reduce(in, out, PremulSum(comm, Word{comm.rank() == 1 ? 5U : 0U}));
        EXPECT_EQ(out[49], 5 * word_of(1, 49));
      },
      kPreferWindows);
}

TEST(Windows, FallBackToStagingIfAnyRankIsOutside) {
  on_ranks(
      3,
      [](Comm& comm) {
        const SharedArray<Word> memory(arena_words(3, 999));
        Words plain(memory.size());
        tutti_window* window = nullptr;
        comm.register_window(memory, window);
        expect_collectives(comm, comm.rank() == 1 ? std::span(plain) : std::span(memory), 999, false, 1);
      },
      kPreferWindows);
}

TEST(Windows, ReallySkipStaging) {
  in_processes(
      2,
      [](Comm& comm) {
        const SharedArray<Word> memory(1 << 20);
        tutti_window* window = nullptr;
        comm.register_window(memory, window);
        comm.all_reduce(memory);
        const std::size_t unstaged = resident_segment_bytes();
        comm.deregister_window(window);
        Words plain(memory.size());
        comm.all_reduce(plain);
        EXPECT_GT(resident_segment_bytes(), unstaged + 100'000);
      },
      kPreferWindows);
}

TEST(Windows, AreRegisteredInAGroupAndOutliveTheirAllocation) {
  const std::vector<Comm> comms = Comm::create_all(3, kPreferWindows);
  std::vector<SharedArray<int>> memory;
  std::array<tutti_window*, 3> windows{};
  Group registration;
  for (const Comm& comm : comms) {
    memory.emplace_back(1)[0] = comm.rank() + 1;
    comm.register_window(memory.back(), windows[comm.rank()]);
    comm.all_reduce(memory.back());
  }
  registration.end();
  for (const auto& result : memory) EXPECT_EQ(result[0], 6);
  memory.clear();
  Group removal;
  for (const Comm& comm : comms) comm.deregister_window(windows[comm.rank()]);
  removal.end();
}

TEST(Windows, RefuseBadMemoryAndUnequalSizes) {
  on_ranks(2, [](Comm& comm) {
    const SharedArray<std::byte> memory(4096);
    Words plain(10);
    tutti_window* window = nullptr;
    void* huge = nullptr;
    expect_error(TUTTI_INVALID_ARGUMENT, {"tutti_mem_alloc"}, [&] { comm.register_window(plain, window); });
    expect_status(tutti_window_register(comm.get(), &window, &memory[1], 4096), TUTTI_INVALID_ARGUMENT,
                  {"one block"});
    expect_status(tutti_window_deregister(comm.get(), nullptr), TUTTI_INVALID_ARGUMENT, {"not registered"});
    expect_status(tutti_mem_free(plain.data()), TUTTI_INVALID_ARGUMENT, {"not from tutti_mem_alloc"});
    expect_status(tutti_mem_alloc(&huge, std::size_t{1} << 46), TUTTI_SYSTEM_ERROR, {"the host has only"});
    expect_usable(comm);
    expect_error(TUTTI_MISMATCH, {"window_register(100 bytes)", "window_register(101 bytes)"},
                 [&] { comm.register_window(std::span(memory).first(100 + comm.rank()), window); });
  });
}

}  // namespace
}  // namespace tutti::test
