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

TEST(Windows, ShowWherePeersLieAndEndAPollForOneThatIsLate) {
  on_ranks(3, [](Comm& comm) {
    const SharedArray<std::uint64_t> memory(5);
    const auto counter = std::span(memory).subspan(comm.rank(), 1);
    counter[0] = 70 + comm.rank();
    tutti_window* window = nullptr;
    comm.register_window(counter, window);
    int shares = 0;
    std::array<int, 3> hosts{};
    EXPECT_EQ(tutti_comm_shares_memory(comm.get(), &shares), TUTTI_OK);
    EXPECT_EQ(tutti_comm_hosts(comm.get(), hosts.data()), TUTTI_OK);
    void* theirs = nullptr;
    for (int peer = 0; peer < 3; ++peer) {
      const bool is_near = peer == comm.rank() || (shares != 0 && hosts[peer] == hosts[comm.rank()]);
      EXPECT_EQ(tutti_window_address(comm.get(), window, peer, &theirs), TUTTI_OK);
      EXPECT_EQ(theirs == nullptr ? 0 : *static_cast<std::uint64_t*>(theirs), is_near ? 70 + peer : 0);
    }
    expect_status(tutti_window_address(comm.get(), window, 3, &theirs), TUTTI_INVALID_ARGUMENT, {"peer"});

    const auto inspect = [&](std::uint64_t least, double seconds) {
      return tutti_inspect_wait(comm.get(), counter.data(), least, 2, seconds, "my poll");
    };
    EXPECT_EQ(inspect(70, 1e6), TUTTI_OK);
    EXPECT_EQ(inspect(99, 0), TUTTI_OK);
    comm.barrier();
    // It comes once the others have left the barrier.
    std::array<int, 1> token{};
    for (const int peer : {1, 2})
      if (comm.rank() == 0) comm.recv(token, peer);
    if (comm.rank() == 0) return expect_status(inspect(99, 1e6), TUTTI_TIMEOUT, {"my poll", "rank 2"});
    tutti_send(comm.get(), token.data(), 1, TUTTI_I32, 0, 0);
    EXPECT_TRUE(eventually([&] { return tutti_comm_status(comm.get()) != TUTTI_OK; }));
  });
}

TEST(Windows, MemoryOpensByItsKeyUntilItIsWithdrawnOrFreed) {
  void* memory = nullptr;
  void* copy = nullptr;
  std::size_t bytes = 0;
  std::array<tutti_mem_key, 2> keys{};
  ASSERT_EQ(tutti_mem_alloc(&memory, 4097), TUTTI_OK);
  EXPECT_EQ(tutti_mem_export(memory, keys.data()), TUTTI_OK);
  ASSERT_EQ(tutti_mem_import(&copy, &bytes, keys.data()), TUTTI_OK);
  EXPECT_EQ(bytes, 8192);
  EXPECT_EQ(tutti_mem_withdraw(memory), TUTTI_OK);
  EXPECT_EQ(tutti_mem_export(memory, &keys[1]), TUTTI_OK);
  void* refused = nullptr;
  expect_status(tutti_mem_import(&refused, &bytes, keys.data()), TUTTI_INVALID_ARGUMENT, {"withdrawn"});
  static_cast<char*>(memory)[4096] = 'x';
  EXPECT_EQ(tutti_mem_free(memory), TUTTI_OK);
  expect_status(tutti_mem_import(&refused, &bytes, &keys[1]), TUTTI_INVALID_ARGUMENT, {"freed"});
  EXPECT_EQ(static_cast<char*>(copy)[4096], 'x');
  EXPECT_EQ(tutti_mem_close(copy), TUTTI_OK);
  expect_status(tutti_mem_close(copy), TUTTI_INVALID_ARGUMENT, {"closed already"});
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
