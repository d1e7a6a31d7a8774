#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

using Call = std::function<void(const Comm&, std::span<Word> in, std::span<Word> out)>;
using Sizes = std::vector<std::size_t>;

// Rank 1 makes `odd` and the others `usual`. A rank that only sends learns of it in the next call.
void expect_mismatch(const std::vector<std::string>& words, const Call& usual, const Call& odd,
                     int ranks = 3) {
  on_ranks(ranks, [&](Comm& comm) {
    Words in(1 << 20);
    Words out(1 << 20);
    comm.barrier();
    expect_error(TUTTI_MISMATCH, words, [&] {
      (comm.rank() == 1 ? odd : usual)(comm, in, out);
      comm.barrier();
    });
    expect_error(TUTTI_MISMATCH, words, [&] { comm.barrier(); });
    EXPECT_EQ(comm.status(), TUTTI_MISMATCH);
  });
}

Call all_reduce(std::size_t count, tutti_type type = TUTTI_U32, tutti_op op = TUTTI_SUM) {
  return [=](const Comm& comm, auto in, auto out) {
    comm.all_reduce({in.data(), count, type}, {out.data(), count, type}, op);
  };
}

Call broadcast(int root, std::size_t count = 5) {
  return [=](const Comm& comm, auto, auto out) { comm.broadcast(out.first(count), root); };
}

TEST(Mismatch, NamesTheRanksAndBothCalls) {
  expect_mismatch({"call #2", "rank 0 called all_reduce(count 5, u32, sum)",
                   "rank 1 called all_reduce(count 6, u32, sum)"},
                  all_reduce(5), all_reduce(6), 2);
  expect_mismatch({"u32, sum", "rank 1 called all_reduce(count 5, f32, sum)"}, all_reduce(5),
                  all_reduce(5, TUTTI_F32));
  expect_mismatch({"u32, sum", "rank 1 called all_reduce(count 5, u32, max)"}, all_reduce(5),
                  all_reduce(5, TUTTI_U32, TUTTI_MAX));
  expect_mismatch({"count 5", "count 0"}, all_reduce(5), all_reduce(0));
  expect_mismatch({"all_reduce(", "rank 1 called barrier()"}, all_reduce(5),
                  [](const Comm& comm, auto, auto) { comm.barrier(); });
}

TEST(Mismatch, IsFoundWhenRanksChooseDifferentPlans) {
  expect_mismatch({"count 2,", "count 1000000"}, all_reduce(2), all_reduce(1'000'000));
  expect_mismatch({"all_reduce(", "broadcast("}, all_reduce(1'000'000), broadcast(0));
  expect_mismatch({"count 5,", "count 1000000"}, broadcast(1), broadcast(1, 1'000'000));
}

TEST(Mismatch, IsFoundWhenEveryoneReceivesOrEveryoneSends) {
  expect_mismatch({"root 1", "root 0"}, broadcast(1), broadcast(0));
  expect_mismatch({"root 1", "root 0"}, broadcast(0), broadcast(1), 2);
}

TEST(Mismatch, NeverPassesForSuccessOnARankThatReceives) {
  on_ranks(2, [](Comm& comm) {
    Words data(5 + comm.rank());
    if (comm.rank() == 0) return comm.broadcast(data, 0);
    expect_error(TUTTI_MISMATCH, {"count 5", "count 6"}, [&] { comm.broadcast(data, 0); });
  });
}

TEST(Mismatch, ReachesRanksThatOnlyEverSend) {
  on_ranks(2, [](Comm& comm) {
    Words data(1);
    expect_error(TUTTI_MISMATCH, {"call #1:", "root 0", "root 1"}, [&] {
      for (int call = 0; call < 1000; ++call) comm.broadcast(data, comm.rank());
    });
  });
}

TEST(Mismatch, IsReportedAtDestroyAtTheLatest) {
  std::vector<Comm> comms = Comm::create_all(2);
  Words data(1);
  for (const Comm& comm : comms) comm.broadcast(data, comm.rank());
  for (Comm& comm : comms) expect_error(TUTTI_MISMATCH, {"root 0", "root 1"}, [&] { comm.destroy(); });
}

TEST(Mismatch, IsFoundWhenTheOddRankComesLate) {
  expect_mismatch({"root 1", "root 0"}, broadcast(1), [](const Comm& comm, auto in, auto out) {
    std::this_thread::sleep_for(400ms);
    broadcast(0)(comm, in, out);
  });
}

TEST(Mismatch, CoversUnevenCounts) {
  const auto all_gather_v = [](const Sizes& counts) -> Call {
    return [=](const Comm& comm, auto in, auto out) {
      comm.all_gather_v(in.first(counts[comm.rank()]), out, {counts});
    };
  };
  expect_mismatch({"rank 1 called all_gather_v(counts with total 6"}, all_gather_v({1, 2, 3}),
                  all_gather_v({3, 2, 1}));

  const auto all_to_all_v = [](const Sizes& expected) -> Call {
    return [=](const Comm& comm, auto in, auto out) {
      comm.all_to_all_v(in, {Sizes{2, 2, 2}}, out, {expected});
    };
  };
  expect_mismatch({"all_to_all_v", "rank 2 sends 2 elements to rank 1, but rank 1 expects 0"},
                  all_to_all_v({2, 2, 2}), all_to_all_v({2, 2, 0}));

  const auto gather_v = [](std::size_t count) -> Call {
    return [=](const Comm& comm, auto in, auto out) {
      comm.gather_v(in.first(count), out, {Sizes{4, 4, 4}}, 0);
    };
  };
  expect_mismatch({"gather_v", "rank 1 sends 9 elements to rank 0, but rank 0 expects 4"}, gather_v(4),
                  gather_v(9));
}

TEST(Mismatch, CoversAReceiveOfAnotherType) {
  for (const std::size_t count : {3, 1001, 100'000}) {
    expect_mismatch(
        {"differs in type", "rank 0 called send(count " + std::to_string(count) + ", u32, to 1, tag 4)",
         ", f32, from 0"},
        [=](const Comm& comm, auto in, auto) { comm.send(in.first(count), 1, 4); },
        [=](const Comm& comm, auto, auto out) {
          comm.recv({out.data(), count, TUTTI_F32}, 0, 4);
        },
        2);
  }
}

TEST(Mismatch, CoversAReceiveOfAnotherSize) {
  for (const std::size_t sent : {3, 100'000}) {
    expect_mismatch(
        {"rank 0 called send(count " + std::to_string(sent) + ", u32, to 1, tag 4)",
         "rank 1 called recv(count 50, u32, from 0, tag 4)"},
        [=](const Comm& comm, auto in, auto) { comm.send(in.first(sent), 1, 4); },
        [](const Comm& comm, auto, auto out) { comm.recv(out.first(50), 0, 4); }, 2);
  }
}

}  // namespace
}  // namespace tutti::test
