// Calls whose plan has been bound before.
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

// More turns than any pool has slots, so that every slot is used on both laps.
TEST(Repeated, CallsFollowTheirBuffers) {
  for (const int ranks : {2, 3}) {
    on_ranks(ranks, [](Comm& comm) {
      Words memory(arena_words(comm.size(), 77) + 7);
      for (int turn = 0; turn < 35; ++turn)
        for (const std::size_t count : {1, 13, 77})
          expect_collectives(comm, std::span(memory).subspan(turn % 7), count, (turn + comm.rank()) % 3 == 0,
                             turn % comm.size());
    });
  }
}

TEST(Repeated, CallsAreStillChecked) {
  on_ranks(2, [](Comm& comm) {
    Words words(8, 1);
    const auto sum = [&](const void* in, void* out) {
      return tutti_all_reduce(comm.get(), in, out, 2, TUTTI_U32, TUTTI_SUM);
    };
    for (int turn = 0; turn < 3; ++turn) ASSERT_EQ(sum(words.data(), &words[4]), TUTTI_OK);
    expect_status(sum(nullptr, &words[4]), TUTTI_INVALID_ARGUMENT, {"`in` is NULL"});
    expect_status(sum(words.data(), nullptr), TUTTI_INVALID_ARGUMENT, {"`out` is NULL"});
    expect_status(sum(words.data(), &words[1]), TUTTI_INVALID_ARGUMENT, {"overlap"});
    expect_status(sum(words.data(), reinterpret_cast<char*>(&words[4]) + 1), TUTTI_INVALID_ARGUMENT,
                  {"aligned"});
    expect_usable(comm);
    comm.barrier();
    if (comm.rank() == 0)
      expect_status(sum(words.data(), &words[4]), TUTTI_MISMATCH, {"all_reduce(count 2", "barrier()"});
    else
      expect_status(tutti_barrier(comm.get()), TUTTI_MISMATCH, {"all_reduce(count 2", "barrier()"});
  });
}

// A root runs ahead of late readers, and on a network its messages then travel together.
TEST(Repeated, BroadcastsArriveInOrderHoweverFarTheRootIsAhead) {
  on_ranks(3, [](Comm& comm) {
    for (std::size_t turn = 0; turn < 900; ++turn) {
      const int root = turn < 600 ? 0 : 2;
      if (turn % 300 == 100 * static_cast<std::size_t>(comm.rank())) std::this_thread::sleep_for(5ms);
      const std::size_t count = turn % 97 == 0 ? 5000 : turn % 5 == 0 ? 3 : 251;
      Words words = words_of(comm.rank(), count, turn);
      comm.broadcast(words, root);
      ASSERT_TRUE(same(words, words_of(root, count, turn))) << turn;
    }
  });
}

}  // namespace
}  // namespace tutti::test
