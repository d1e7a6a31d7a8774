// Users' own plans, on the real executor.
#include <random>

#include "check/proved_plan.hpp"
#include "support/conformance.hpp"
#include "support/environment.hpp"

namespace tutti::test {
namespace {

// No way leads from a plan to the executor but through the checker.
static_assert(!std::is_constructible_v<core::ProvedPlan, core::Blueprint> &&
              !std::is_default_constructible_v<core::ProvedPlan>);
static_assert(!std::is_constructible_v<ProvedPlan, const Plan&>);

// Adds from the last rank down, which no built-in plan does, so the bits show whether it has run.
Plan backward_chain(int ranks, int chunks, int first_rank = 0) {
  Plan plan("backward", "all_reduce", ranks, {.chunks = chunks});
  for (int chunk = 0; chunk < chunks; ++chunk) {
    auto sum = plan.input(ranks - 1, chunk);
    for (int rank = ranks - 2; rank >= first_rank; --rank)
      sum = plan.reduce(rank, {plan.input(rank, chunk), sum});
    for (int rank = 0; rank < ranks; ++rank) plan.output(plan.copy(rank, sum), chunk);
  }
  return plan;
}

float sum_of_unequals(const Comm& comm, std::size_t count) {
  std::vector<float> values(count, std::array{1e8F, -1e8F, 1.0F}[comm.rank()]);
  comm.all_reduce(values);
  EXPECT_EQ(std::ranges::count(values, values.front()), std::ssize(values));
  return values.back();
}

TEST(Plans, RunInPlaceOfTheBuiltInOnesUntilDropped) {
  const TemporaryFile file("");
  backward_chain(3, 5).save(file.path());
  on_ranks(3, [&](Comm& comm) {
    ProvedPlan(Plan::load(file.path()), comm).use_on(comm);
    for (const std::size_t count : {1, 77, 1'000'003}) EXPECT_EQ(sum_of_unequals(comm, count), 0.0F);
    check(tutti_comm_use_plan(comm.get(), nullptr));
    EXPECT_NE(sum_of_unequals(comm, 77), comm.local_size() == 3 ? 0.0F : 2.0F);
  });
}

TEST(Plans, AreRefutedOrRefusedWithoutHarmToTheCommunicator) {
  on_ranks(3, [](Comm& comm) {
    expect_error(TUTTI_REFUTED, {"lacks in[0] of rank 0"},
                 [&] { ProvedPlan(backward_chain(3, 1, 1), comm); });
    expect_error(TUTTI_INVALID_ARGUMENT, {"for 2 ranks"}, [&] { ProvedPlan(backward_chain(2, 1), comm); });
    const ProvedPlan own(backward_chain(3, comm.rank() == 2 ? 2 : 1), comm);
    expect_error(TUTTI_INVALID_ARGUMENT, {"ranks 1 and 2 have different plans"}, [&] { own.use_on(comm); });
    expect_usable(comm);
  });
}

TEST(Plans, ThatSumInAnotherOrderOnEachRankServeOnlyExactReductions) {
  on_ranks(3, [](Comm& comm) {
    const float fixed = sum_of_unequals(comm, 9);
    Plan plan("own first", "all_reduce", 3);
    for (int rank = 0; rank < 3; ++rank) {
      const auto input = [&](int ahead) { return plan.input((rank + ahead) % 3, 0); };
      plan.output(plan.reduce(rank, {input(0), input(1), input(2)}), 0);
    }
    ProvedPlan(plan, comm).use_on(comm);
    EXPECT_EQ(sum_of_unequals(comm, 9), fixed);
    std::vector<std::int8_t> bytes(1001, static_cast<std::int8_t>(100 + comm.rank()));
    comm.all_reduce(bytes, TUTTI_AVG);
    EXPECT_THAT(bytes, testing::Each(101));
  });
}

TEST(Plans, AreOverruledWhereTheSameBitsAreInsistedOn) {
  const Variable insist("TUTTI_REPRODUCIBLE", "1");
  on_ranks(3, [](Comm& comm) {
    const float fixed = sum_of_unequals(comm, 9);
    ProvedPlan(backward_chain(3, 1), comm).use_on(comm);
    EXPECT_EQ(sum_of_unequals(comm, 9), fixed);
  });
}

TEST(Plans, RefuseStepsThatAreOutOfRange) {
  Plan plan("p", "scatter", 3, {.chunks = 2, .root = 1});
  const auto last = plan.input(1, 5);
  plan.output(last, 1);
  const auto refused = [](const char* words, const std::function<void()>& action) {
    expect_error(TUTTI_INVALID_ARGUMENT, {words}, action);
  };
  refused("must be 0 to 5", [&] { plan.input(1, 6); });
  refused("only the root has an input", [&] { plan.input(0); });
  refused("the rank is 3", [&] { plan.copy(3, last); });
  refused("no step 9", [&] { plan.copy(0, Plan::Chunk{9}); });
  refused("no operator", [&] { plan.reduce(0, {last}); });
  refused("already", [&] { plan.output(last, 1); });
  refused("choose from", [] { Plan("p", "allsum", 2); });
}

// Chunks take random detours, so in place many a plan would overwrite an input that it has yet to send.
TEST(Plans, MoveEveryChunkHoweverTheyRouteIt) {
  constexpr int kRanks = 3;
  constexpr int kChunks = 2;
  on_ranks(kRanks, [](Comm& comm) {
    for (int seed = 0; seed < 12; ++seed) {
      std::mt19937 random(seed);
      Plan plan("detours", "all_to_all", kRanks, {.chunks = kChunks});
      for (int pair = 0; pair < kRanks * kRanks * kChunks; ++pair) {
        const auto [from, to, chunk] =
            std::array{pair % kRanks, pair / kRanks % kRanks, pair / kRanks / kRanks};
        auto value = plan.input(from, to * kChunks + chunk);
        while (random() % 3 == 0) value = plan.copy(static_cast<int>(random() % kRanks), value);
        plan.output(plan.copy(to, value), from * kChunks + chunk);
      }
      ProvedPlan(plan, comm).use_on(comm);
      const std::size_t count = seed % 2 == 0 ? 3 : 70'001;
      Words in = words_of(comm.rank(), kRanks * count);
      Words out(in.size());
      check(tutti_all_to_all(comm.get(), in.data(), out.data(), count, TUTTI_U32));
      check(tutti_all_to_all(comm.get(), in.data(), in.data(), count, TUTTI_U32));
      EXPECT_EQ(in, out);
      for (int peer = 0; peer < kRanks; ++peer)
        EXPECT_TRUE(
            same(std::span(out).subspan(peer * count, count), words_of(peer, count, comm.rank() * count)));
    }
  });
}

}  // namespace
}  // namespace tutti::test
