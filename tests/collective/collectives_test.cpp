#include <rapidcheck.h>

#include <random>
#include <thread>

#include "support/conformance.hpp"
#include "support/elements.hpp"

namespace tutti::test {
namespace {

constexpr std::array kAlgorithms{"auto", "one_shot+one_shot/staged", "two_shot+two_shot"};

class EveryRankCount : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Collectives, EveryRankCount, testing::Values(1, 2, 3, 4, 5, 8, 13),
                         testing::PrintToStringParamName());

TEST_P(EveryRankCount, GiveTheirResultsAndTouchNothingElse) {
  const int ranks = GetParam();
  for (const char* algorithm : kAlgorithms) {
    SCOPED_TRACE(algorithm);
    on_ranks(ranks,
             [&](Comm& comm) {
               int root = 0;
               for (const std::size_t count : {0, 1, 2, 7, 28, 29, 257, 4099, 200'003 / ranks})
                 for (const bool in_place : {false, true})
                   expect_collectives(comm, count, in_place, root++ % ranks);
             },
             {.staging_bytes = kSmallStaging, .algorithm = algorithm});
  }
}

TEST(Collectives, WorkBetweenThreads) {
  in_threads(3, [](Comm& comm) { expect_collectives(comm, 100'001, false, 2); });
}

TEST(Collectives, WorkBeyondTheCache) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  on_ranks(2, [](Comm& comm) { expect_collectives(comm, 9'000'001); });
}

TEST(Collectives, WorkOnTheMostRanks) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  const Body body = [](Comm& comm) {
    for (const std::size_t count : {1, 77})
      expect_collectives(comm, count, count == 1, TUTTI_MAX_LOCAL_RANKS - 1);
    Words large = words_of(comm.rank(), 100'003);
    comm.all_reduce(large);
    EXPECT_TRUE(comm.rank() % 100 != 0 || same(large, sums_of(comm.size(), large.size())));
  };
  in_processes(TUTTI_MAX_LOCAL_RANKS, body, {.staging_bytes = kSmallStaging});
  in_threads(TUTTI_MAX_LOCAL_RANKS, [](Comm& comm) { expect_usable(comm); });
}

TEST(Collectives, ReduceEveryTypeToTheSameBitsWithEveryAlgorithm) {
  const Body body = [](Comm& comm) {
    for_each_reduction([&](tutti_type type, core::Operator op) {
      std::vector<core::Scalar> weights(comm.size());
      const auto scalar_of = [&](int rank) {
        return core::kTypes[type].integer ? 7 * rank : 1.7 * rank - 2.2;
      };
      for (int rank = 0; rank < comm.size(); ++rank)
        weights[rank] = core::encode(core::weight_type(type), scalar_of(rank));
      auto handle = op == core::Operator::wrapping_avg ? TUTTI_WRAPPING_AVG : static_cast<tutti_op>(op);
      if (op == core::Operator::premul_sum)
        check(tutti_op_create_premul_sum_double(comm.get(), &handle, scalar_of(comm.rank()), type));
      for (const std::size_t count : {1, 67}) {
        const std::size_t all = count * comm.size();
        std::vector<Bytes> inputs(comm.size());
        for (int rank = 0; rank < comm.size(); ++rank) inputs[rank] = random_elements(type, all, rank);
        const Bytes wanted = reduce_by_reference(type, op, inputs, weights, cluster_for(comm.size()).hosts());
        const Input in(inputs[comm.rank()].data(), all, type);
        Bytes whole(wanted.size());
        Bytes at_root(wanted.size());
        Bytes block(wanted.size() / comm.size());
        comm.all_reduce(in, {whole.data(), all, type}, handle);
        comm.reduce(in, {at_root.data(), all, type}, handle, 0);
        comm.reduce_scatter(in, {block.data(), count, type}, handle);
        EXPECT_TRUE(whole == wanted && (comm.rank() != 0 || at_root == wanted) &&
                    std::equal(block.begin(), block.end(), &wanted[comm.rank() * block.size()]))
            << core::kTypes[type].name << " " << name_of(op) << " of " << count;
      }
    });
  };
  on_ranks(1, body);
  for (const char* algorithm : kAlgorithms) on_ranks(5, body, {.algorithm = algorithm});
}

TEST(Collectives, PremultiplyNarrowFloatsInFp32) {
  on_ranks(3, [](Comm& comm) {
    const auto sum = [&](double value, tutti_op op) {
      core::Scalar element = core::encode(TUTTI_F16, value);
      comm.all_reduce(Output(&element, 1, TUTTI_F16), op);
      return core::decode(TUTTI_F16, element);
    };
    EXPECT_EQ(sum(0x1p15, PremulSum(comm, 0x1p-26, TUTTI_F16)), 3 * 0x1p-11);
    // Each product alone would overflow.
    const core::Scalar scalar = core::encode(TUTTI_F16, std::array{4096, -4096, 2}[comm.rank()]);
    EXPECT_EQ(sum(100, PremulSum(comm, Input(&scalar, 1, TUTTI_F16))), 200);
    tutti_op op = TUTTI_SUM;
    for (const auto& [refused, type] : {std::pair(1e-50, TUTTI_BF16),
                                        {1e39, TUTTI_F32},
                                        {0.5, TUTTI_I32},
                                        {128, TUTTI_I8},
                                        {-1, TUTTI_U64}})
      expect_status(tutti_op_create_premul_sum_double(comm.get(), &op, refused, type), TUTTI_INVALID_ARGUMENT,
                    {"the scalar"});
  });
}

TEST(Collectives, AcceptNullForBuffersThatARankLacks) {
  on_ranks(3, [](Comm& comm) {
    const bool root = comm.rank() == 1;
    std::array own{comm.rank() + 1};
    std::array<int, 3> all{};
    comm.gather(own, root ? Output(all) : Output(), 1);
    std::ranges::reverse(all);
    comm.scatter(root ? Input(all) : Input(), own, 1);
    EXPECT_EQ(own[0], 3 - comm.rank());
    comm.reduce(own, root ? Output(own) : Output(), TUTTI_SUM, 1);
    comm.broadcast(root ? Input(own) : Input(), own, 1);
    EXPECT_EQ(own[0], 6);
    check(tutti_all_reduce(comm.get(), nullptr, nullptr, 0, TUTTI_F32, TUTTI_SUM));
  });
}

TEST(Collectives, BarrierHoldsEveryoneUntilTheLastArrives) {
  std::atomic<int> arrivals{0};
  in_threads(5, [&](Comm& comm) {
    for (int round = 1; round <= 300; ++round) {
      if (round % 60 == comm.rank()) std::this_thread::sleep_for(5ms);
      ++arrivals;
      comm.barrier();
      EXPECT_GE(arrivals.load(), round * comm.size());
    }
  });
}

TEST(Collectives, LetARootRunAheadWithoutOverwritingAnything) {
  on_ranks(3, [](Comm& comm) {
    for (const std::size_t count : {3, 3000}) {
      if (comm.rank() == 2) std::this_thread::sleep_for(30ms);
      for (std::size_t call = 0; call < 700; ++call) {
        Words data = words_of(comm.rank(), count, call);
        comm.broadcast(data, 0);
        ASSERT_TRUE(same(data, words_of(0, count, call)));
      }
    }
  });
}

// Any plan may follow any, whoever is ahead.
TEST(Collectives, SurviveAnySequenceAndSkew) {
  const auto run = [](const Comm& comm, std::uint32_t seed) {
    std::mt19937 shared(seed);
    std::mt19937 own(seed + comm.rank() + 1);
    for (int call = 0; call < 6; ++call) {
      if (own() % 8 == 0) std::this_thread::sleep_for(3ms);
      const std::size_t limit = std::size_t{2} << shared() % 15;
      const std::size_t count = shared() % limit;
      expect_collectives(comm, count, own() % 2 == 0, static_cast<int>(shared() % comm.size()));
    }
  };
  EXPECT_TRUE(rc::check([&](std::uint32_t seed) {
    const int ranks = *rc::gen::resize(100, rc::gen::inRange(2, 7));
    on_ranks(ranks, [&](Comm& comm) { run(comm, seed); }, {.staging_bytes = kSmallStaging});
    RC_ASSERT(!testing::Test::HasFailure());
  }));
}

TEST(Collectives, MoveMoreThanTwoBillionElements) {
  if (kSanitized) GTEST_SKIP() << "too large";
  constexpr std::size_t kCount = (std::size_t{1} << 31) + 12'345;
  constexpr std::size_t kStride = 4093;
  in_processes(2, [](Comm& comm) {
    std::vector<std::uint8_t> data(kCount);
    const auto mark = [](std::size_t index, int rank) {
      return static_cast<std::uint8_t>(word_of(rank, index) >> 11);
    };
    const auto for_each_mark = [](auto visit) {
      for (std::size_t back = 0; back < kCount; back += kStride) visit(kCount - 1 - back);
    };
    std::size_t wrong = 0;
    for_each_mark([&](std::size_t index) { data[index] = mark(index, comm.rank()); });
    comm.all_reduce(data);
    for_each_mark([&](std::size_t index) {
      wrong += data[index] != static_cast<std::uint8_t>(mark(index, 0) + mark(index, 1)) ? 1 : 0;
      data[index] = mark(index, comm.rank());
    });
    if (comm.rank() == 1)
      comm.send(data, 0);
    else
      comm.recv(data, 1);
    for_each_mark([&](std::size_t index) { wrong += data[index] != mark(index, 1) ? 1 : 0; });
    EXPECT_EQ(wrong, 0U);
  });
}

}  // namespace
}  // namespace tutti::test
