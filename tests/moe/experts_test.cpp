#include "support/experts.hpp"

#include <unistd.h>

#include <csignal>
#include <deque>
#include <random>
#include <thread>
#include "support/process_state.hpp"

namespace tutti::test {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<std::int32_t>;
using testing::ElementsAre;

Floats floats_in(Output rows) {
  return {static_cast<float*>(rows.data), static_cast<float*>(rows.data) + rows.count};
}

template <class T>
std::vector<T> vector_of(std::span<const T> values) {
  return {values.begin(), values.end()};
}

// Expert e multiplies by e + 1.
struct WorkedExample {
  explicit WorkedExample(int rank)
      : x(rank == 0 ? Floats{1, 2, 3, 4, 5, 6} : Floats{7, 8, 9, 10, 11, 12}),
        ids(rank == 0 ? Ids{0, 2, 3, 0, 1, 0} : Ids{2, 3, 0, 3, 3, 2}),
        weights(rank == 0 ? Floats{0.75, 0.25, 0.5, 0.5, 0.25, 0.75}
                          : Floats{0.5, 0.5, 0.75, 0.25, 0.25, 0.75}),
        out(rank == 0 ? Floats{1.5, 3, 7.5, 10, 6.25, 7.5} : Floats{24.5, 28, 15.75, 17.5, 35.75, 39}) {}

  static inline const moe::Config kConfig{.experts = 4, .top_k = 2, .hidden = 2, .max_tokens = 3};
  Floats x;
  Ids ids;
  Floats weights;
  Floats out;
};

TEST(Experts, GiveTheWorkedExample) {
  on_ranks(2, [](Comm& comm) {
    const bool is_first = comm.rank() == 0;
    const WorkedExample given(comm.rank());
    const moe::Exchange exchange(comm, WorkedExample::kConfig);
    const moe::Batch batch = exchange.dispatch({given.x, given.ids});
    Floats rows = floats_in(batch.rows());
    EXPECT_EQ(rows, (is_first ? Floats{1, 2, 3, 4, 5, 6, 9, 10, 5, 6}
                              : Floats{1, 2, 7, 8, 11, 12, 3, 4, 7, 8, 9, 10, 11, 12}));
    EXPECT_THAT(vector_of(batch.counts()), is_first ? ElementsAre(4, 1) : ElementsAre(3, 4));
    EXPECT_THAT(vector_of(batch.offsets()), is_first ? ElementsAre(0, 4, 5) : ElementsAre(0, 3, 7));
    Ids origins;
    for (const auto [rank, token, k] : batch.origins()) origins.push_back(100 * rank + 10 * token + k);
    EXPECT_EQ(origins, (is_first ? Ids{0, 11, 21, 110, 20} : Ids{1, 100, 121, 10, 101, 111, 120}));

    for (std::size_t index = 0; index < rows.size(); ++index)
      rows[index] *= static_cast<float>(2 * comm.rank() + batch.local_ids()[index / 2] + 1);
    Floats out(6);
    exchange.combine(batch, {rows, out, given.weights});
    EXPECT_EQ(out, given.out);
    EXPECT_THAT(exchange.load(true), ElementsAre(4, 1, 3, 4));

    // The same way again, as a backward pass goes, which is no load.
    const moe::Batch again = exchange.dispatch({.rows = given.x, .like = &batch});
    EXPECT_EQ(floats_in(again.rows()), floats_in(batch.rows()));
    EXPECT_THAT(exchange.load(), ElementsAre(0, 0, 0, 0));
    exchange.combine(batch, {again.rows(), out});
    for (std::size_t index = 0; index < out.size(); ++index) EXPECT_EQ(out[index], 2 * given.x[index]);
  });
}

TEST(Experts, HaveReadTheInputsOfACombineOnceItIsSent) {
  on_ranks(2, [](Comm& comm) {
    const WorkedExample given(comm.rank());
    for (const tutti_moe_layout layout : {TUTTI_MOE_PACKED, TUTTI_MOE_BATCHED}) {
      moe::Config config = WorkedExample::kConfig;
      config.layout = layout;
      const moe::Exchange exchange(comm, config);
      const moe::Batch batch = exchange.dispatch({given.x, given.ids});
      Floats rows = floats_in(batch.rows());
      Floats weights(6, 2);
      Floats shared(6, 100);
      Floats second(6, 1000);
      Floats out(6);
      exchange.combine_send(batch, {rows, out, weights, shared, false, second});
      for (Floats* input : {&rows, &weights, &shared, &second}) std::ranges::fill(*input, -1);
      exchange.combine_receive(batch);
      for (std::size_t at = 0; at < out.size(); ++at) EXPECT_EQ(out[at], 4 * given.x[at] + 1100);
    }
  });
}

TEST(Experts, LeaveNothingOfEarlierBatchesInThePadding) {
  on_ranks(3, [](Comm& comm) {
    const moe::Exchange exchange(
        comm, {.experts = 7, .top_k = 1, .hidden = 3, .max_tokens = 9, .layout = TUTTI_MOE_BATCHED});
    std::mt19937 random(1);
    for (int step = 0; step < 30; ++step) {
      const std::size_t limit = 1 + random() % 9;
      Ids ids(1 + random() % limit);
      std::ranges::generate(ids, [&] { return random() % 7; });
      const Floats x(3 * ids.size(), 5);
      const Floats weights(ids.size(), 2);
      const moe::Batch batch =
          exchange.dispatch({.rows = x, .expert_ids = ids, .weights = weights, .max_tokens = limit});
      ASSERT_EQ(batch.row_count(), batch.counts().size() * 3 * limit);
      const Floats rows = floats_in(batch.rows());
      for (std::size_t row = 0; row < batch.row_count(); ++row) {
        const bool is_filled = row % (3 * limit) < batch.counts()[row / (3 * limit)];
        ASSERT_THAT(vector_of(std::span(rows).subspan(3 * row, 3)), testing::Each(is_filled ? 5 : 0));
        ASSERT_EQ(batch.weights()[row], is_filled ? 2 : 0);
        ASSERT_EQ(batch.origins()[row].rank >= 0, is_filled);
      }
    }
    const WorkedExample given(0);
    const Ids ids(2);
    expect_error(TUTTI_INVALID_ARGUMENT, {"has 2 tokens, but max_tokens is 1"},
                 [&] { exchange.dispatch({.rows = given.x, .expert_ids = ids, .max_tokens = 1}); });
  });
}

TEST(Experts, GiveTheWorkedExampleWithoutDuplicates) {
  on_ranks(2, [](Comm& comm) {
    const WorkedExample given(comm.rank());
    moe::Config config = WorkedExample::kConfig;
    config.layout = TUTTI_MOE_DEDUPLICATED;
    const moe::Exchange exchange(comm, config);
    const moe::Batch batch = exchange.dispatch({given.x, given.ids, given.weights});
    EXPECT_EQ(vector_of(batch.local_ids()),
              (comm.rank() == 0 ? Ids{0, -1, -1, 0, 1, 0, 0, -1} : Ids{-1, 0, 1, -1, 0, 1, -1, 1, 1, 0}));
    const Floats partial = comm.rank() == 0 ? Floats{0.75, 1.5, 1.5, 2, 6.25, 7.5, 6.75, 7.5}
                                            : Floats{0.75, 1.5, 6, 8, 24.5, 28, 9, 10, 35.75, 39};
    Floats out(6);
    expect_error(TUTTI_INVALID_ARGUMENT, {"give them to dispatch"}, [&] {
      exchange.combine(batch, {partial, out, given.weights});
    });
    exchange.combine(batch, {partial, out});
    EXPECT_EQ(out, given.out);
  });
}

ExpertCase random_case(int ranks, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  ExpertCase test{{.experts = 1 + below(13),
                   .top_k = 1 + below(5),
                   .hidden = std::array<std::size_t, 5>{1, 7, 64, 130, 2881}[below(5)],
                   .max_tokens = 1 + random() % 9,
                   .type = std::array{TUTTI_F32, TUTTI_BF16, TUTTI_F16}[seed % 3],
                   .layout = static_cast<tutti_moe_layout>(seed / 3 % 3)},
                  seed};
  moe::Config& config = test.config;
  if (config.hidden > 1000) config.max_tokens = 2;
  if (config.layout == TUTTI_MOE_PACKED) config.alignment = 1 + below(2) * below(8);
  if (config.layout == TUTTI_MOE_BATCHED) config.max_rows = ranks * config.max_tokens * config.top_k;
  if (ranks > 2 && below(3) == 0) {
    config.shared_experts = 1 + below(2);
    config.shared_ranks = config.shared_experts * (1 + below((ranks - 1) / config.shared_experts));
  }
  if (below(3) == 0) {
    config.placement.resize(ranks);
    for (int copy = 0; copy < config.experts + 4; ++copy)
      config.placement[config.shared_ranks + below(ranks - config.shared_ranks)].push_back(copy * 17 %
                                                                                           config.experts);
  }
  return test;
}

TEST(Experts, FollowTheirDefinitionOnRandomShapes) {
  for (const int ranks : {1, 2, 3, 5}) {
    on_ranks(ranks, [](Comm& comm) {
      for (std::uint64_t seed = 0; seed < (kSanitized ? 9 : 27); ++seed) {
        ExpertCase test = random_case(comm.size(), seed + 100 * comm.size());
        const moe::Exchange exchange(comm, test.config);
        for (unsigned round = 0; round < 6; ++round, ++test.seed) {
          const std::uint64_t bits = core::mix(seed, round + 1) >> 8;
          test.masks = (bits & 1) != 0;
          test.adds_shared = (bits & 2) != 0;
          test.presum = (bits & 4) != 0;
          test.in_window = (bits & 8) != 0 && test.config.layout != TUTTI_MOE_BATCHED;
          test.one_expert = round == 5;
          ExpertTrip(comm, exchange, test).run();
        }
      }
    });
  }
}

TEST(Threads, MoveTheRowsOfLongBatches) {
  const Variable threads("TUTTI_THREADS", "3");
  on_ranks(2, [](Comm& comm) {
    for (const auto layout : {TUTTI_MOE_PACKED, TUTTI_MOE_DEDUPLICATED}) {
      const ExpertCase test{.config = {5, 3, 8191, kSanitized ? 50U : 150U, TUTTI_F32, layout},
                            .seed = 1,
                            .adds_shared = true,
                            .presum = layout == TUTTI_MOE_PACKED};
      const moe::Exchange exchange(comm, test.config);
      const std::ptrdiff_t before = running_threads();
      ExpertTrip(comm, exchange, test).run();
      EXPECT_TRUE(kSanitized || layout != TUTTI_MOE_PACKED || running_threads() == before + 2);
    }
  });
}

TEST(Experts, SpreadRunsOfExpertsEvenly) {
  on_ranks(4, [](Comm& comm) {
    const moe::Exchange exchange(
        comm, {.experts = 7, .top_k = 1, .hidden = 1, .shared_experts = 1, .shared_ranks = 1});
    EXPECT_THAT(vector_of(exchange.local_experts(0)), ElementsAre(7));
    EXPECT_THAT(vector_of(exchange.local_experts(1)), ElementsAre(0, 1, 2));
    EXPECT_THAT(vector_of(exchange.local_experts(3)), ElementsAre(5, 6));
  });
}

TEST(Experts, KeepTwoBatchesInFlightWhileRanksDrift) {
  on_ranks(3, [](Comm& comm) {
    ExpertCase test{{.experts = 7, .top_k = 3, .hidden = 33, .max_tokens = 5, .type = TUTTI_BF16}};
    const moe::Exchange exchange(comm, test.config);
    std::mt19937 random(comm.rank());
    for (int round = 0; round < 60; ++round) {
      test.in_window = round % 2 == 0;
      ExpertTrip first(comm, exchange, (++test.seed, test));
      ExpertTrip second(comm, exchange, (++test.seed, test));
      // The sends keep one order on all ranks, but each rank receives when it likes.
      const auto send_and_receive = [&](auto send, auto receive) {
        const bool overlaps = random() % 2 == 0;
        (first.*send)();
        if (!overlaps) (first.*receive)();
        if (random() % 8 == 0) std::this_thread::sleep_for(1ms);
        (second.*send)();
        if (round % 5 == 0) expect_usable(comm);
        if (overlaps) (first.*receive)();
        (second.*receive)();
      };
      send_and_receive(&ExpertTrip::send_tokens, &ExpertTrip::receive_tokens);
      send_and_receive(&ExpertTrip::send_outputs, &ExpertTrip::receive_outputs);
    }
  });
}

TEST(Experts, CarryLongBatchesWhileThePeerIsBusy) {
  on_ranks(2, [](Comm& comm) {
    constexpr std::size_t kTokens = 600;
    constexpr std::size_t kHidden = 8191;
    const moe::Exchange exchange(comm, {.experts = 2, .top_k = 2, .hidden = kHidden, .max_tokens = kTokens});
    Floats x(kTokens * kHidden);
    for (std::size_t index = 0; index < x.size(); ++index) x[index] = static_cast<float>(index + comm.rank());
    Ids ids(2 * kTokens);
    for (std::size_t index = 0; index < ids.size(); ++index) ids[index] = static_cast<int>(index % 2);
    // More than a socket holds, and rank 1 makes no call of the exchange until rank 0 has sent it all.
    int word = 0;
    if (comm.rank() == 1) comm.recv(std::span(&word, 1), 0);
    moe::Batch batch = exchange.dispatch_send({x, ids});
    if (comm.rank() == 0) comm.send(std::span(&word, 1), 1);
    exchange.dispatch_receive(batch);
    Floats out(x.size());
    exchange.combine(batch, {batch.rows(), out});
    for (float& value : x) value *= 2;
    EXPECT_TRUE(out == x);
  });
}

TEST(Experts, LetOneThreadDriveAllRanks) {
  const std::vector<Comm> comms = Comm::create_all(3);
  const ExpertCase test{{.experts = 5, .top_k = 2, .hidden = 9, .max_tokens = 4}, 1};
  std::vector<moe::Exchange> exchanges;
  exchanges.reserve(comms.size());
  Group group;
  for (const Comm& comm : comms) exchanges.emplace_back(comm, test.config);
  group.end();
  std::deque<ExpertTrip> trips;
  for (int rank = 0; rank < 3; ++rank) trips.emplace_back(comms[rank], exchanges[rank], test);
  for (const auto step : {&ExpertTrip::send_tokens, &ExpertTrip::receive_tokens, &ExpertTrip::send_outputs,
                          &ExpertTrip::receive_outputs})
    for (ExpertTrip& trip : trips) (trip.*step)();
}

TEST(Experts, CarryQuantizedRowsWithTheirScales) {
  on_ranks(3, [](Comm& comm) {
    constexpr std::size_t kHidden = 300;
    const moe::Exchange exchange(comm, {.experts = 3, .top_k = 2, .hidden = kHidden, .max_tokens = 2});
    const auto value = [](int rank, int token, std::size_t column) {
      const std::size_t size = (1 + column / 128) * (rank + 1);
      return std::sin(static_cast<float>(column + 7 * token)) * static_cast<float>(size);
    };
    Floats x;
    for (std::size_t index = 0; index < 2 * kHidden; ++index)
      x.push_back(value(comm.rank(), static_cast<int>(index / kHidden), index % kHidden));
    const Ids ids{0, 1, 2, 1};
    for (const auto how : {TUTTI_MOE_INT8, TUTTI_MOE_FP8}) {
      const moe::Batch batch = exchange.dispatch({.rows = x, .expert_ids = ids, .quantization = how});
      const tutti_type type = how == TUTTI_MOE_INT8 ? TUTTI_I8 : TUTTI_F8_E4M3;
      const std::size_t groups = how == TUTTI_MOE_INT8 ? 1 : 3;
      ASSERT_EQ(batch.rows().type, type);
      ASSERT_EQ(batch.scales().size(), batch.row_count() * groups);
      const auto* const first = static_cast<const std::byte*>(batch.rows().data);
      const Bytes codes(first, first + batch.rows().count);
      for (std::size_t index = 0; index < codes.size(); ++index) {
        const moe::Origin origin = batch.origins()[index / kHidden];
        const float scale = batch.scales()[index / kHidden * groups + index % kHidden / 128 % groups];
        const float wanted = value(origin.rank, origin.token, index % kHidden);
        ASSERT_NEAR(core::decode(type, element_at(codes, type, index)) * scale, wanted,
                    how == TUTTI_MOE_INT8 ? 0.501 * scale : std::abs(wanted) / 16 + scale / 512);
      }

      // Rows that are quantized already travel as they are.
      const moe::Batch again = exchange.dispatch({.rows = {first, kHidden, type},
                                                  .expert_ids = std::span(&ids[0], 2),
                                                  .quantization = how,
                                                  .scales = batch.scales().first(groups)});
      if (comm.rank() != 0) continue;
      EXPECT_EQ(std::memcmp(again.rows().data, first, kHidden), 0);
      EXPECT_EQ(vector_of(again.scales().first(groups)), vector_of(batch.scales().first(groups)));
    }
  });
}

TEST(Experts, RefuseABadBatchOnEveryRankAndCarryOn) {
  on_ranks(3, [](Comm& comm) {
    const ExpertCase test{{.experts = 5, .top_k = 2, .hidden = 3, .max_tokens = 2}, 4};
    const moe::Exchange exchange(comm, test.config);
    const auto refused = [&](const moe::Exchange& by, const std::vector<std::int64_t>& bad,
                             const char* words) {
      const std::vector<std::int64_t> ids = comm.rank() == 1 ? bad : std::vector<std::int64_t>{0, 4};
      const Floats x(ids.size() / 2 * 3);
      expect_error(TUTTI_INVALID_ARGUMENT, {words}, [&] { by.dispatch({x, ids}); });
      ExpertTrip(comm, exchange, test).run();
    };
    refused(exchange, {0, 1, 2, 5}, "token 1 of rank 1 has the expert id 5 at k = 1; ids must be 0 to 4");
    refused(exchange, {-2, 1}, "the expert id -2");
    refused(exchange, {std::int64_t{1} << 32, 1}, "the expert id 4294967296");
    refused(exchange, {0, 0, 0, 0, 0, 0}, "rank 1 has 3 tokens, but max_tokens is 2");
    moe::Config small = test.config;
    small.max_rows = 3;
    refused({comm, small}, {4, 4}, "rank 2 would get 4 rows, but max_rows is 3");
    small.layout = TUTTI_MOE_BATCHED;
    refused({comm, small}, {0, 0}, "expert 0 on rank 0 would get 4 rows, but max_rows is 3");
  });
}

TEST(Experts, RefuseBadConfigsAndCallsOutOfOrder) {
  on_ranks(2, [](Comm& comm) {
    const auto refuses = [](const char* words, const std::function<void()>& call) {
      expect_error(TUTTI_INVALID_ARGUMENT, {words}, call);
    };
    const auto refuses_config = [&](const char* words, const std::function<void(moe::Config&)>& spoil) {
      moe::Config config = WorkedExample::kConfig;
      spoil(config);
      refuses(words, [&] { const moe::Exchange exchange(comm, config); });
    };
    refuses_config("top_k is 0", [](auto& config) { config.top_k = 0; });
    refuses_config("the type is f64", [](auto& config) { config.type = TUTTI_F64; });
    refuses_config("expert 2 is on no rank", [](auto& config) { config.placement = {{0, 1}, {3}}; });
    refuses_config("an expert in the map is 4", [](auto& config) { config.placement = {{0, 1, 2}, {3, 4}}; });
    refuses_config("1 shared experts cannot have 0 ranks", [](auto& config) { config.shared_experts = 1; });
    refuses_config("lower max_tokens",
                   [](auto& config) { config.max_tokens = config.hidden = TUTTI_MOE_MAX_LENGTH; });

    const WorkedExample given(comm.rank());
    const moe::Tokens tokens{given.x, given.ids};
    const moe::Exchange exchange(comm, WorkedExample::kConfig);
    moe::Batch first = exchange.dispatch_send(tokens);
    refuses("receive it first", [&] { exchange.dispatch(tokens); });
    moe::Batch second = exchange.dispatch_send(tokens);
    refuses("receive one first", [&] { exchange.dispatch_send(tokens); });
    refuses("receive that first", [&] { exchange.dispatch_receive(second); });
    refuses("has not been received", [&] { exchange.outputs(first); });
    exchange.dispatch_receive(first);
    exchange.dispatch_receive(second);
    refuses("no combine of this batch", [&] { exchange.combine_receive(first); });

    Floats out(6);
    const Output room = exchange.outputs(first);
    refuses("lent to another batch", [&] { exchange.combine(second, {second.rows(), out}); });
    refuses("give them to dispatch", [&] {
      exchange.combine(first, {.rows = room, .out = out, .weights = given.weights, .presum = true});
    });
    refuses("overlaps", [&] { exchange.combine(first, {first.rows(), {first.rows().data, 6, TUTTI_F32}}); });
    exchange.combine(first, {room, out});
    refuses("ask for it again", [&] { exchange.combine(first, {room, out}); });

    // Batches that are dropped in flight hold nobody up.
    exchange.load(true);
    for (int round = 0; round < 5; ++round) exchange.dispatch_send(tokens);
    exchange.dispatch(tokens);
    EXPECT_THAT(exchange.load(true), ElementsAre(6 * 4, 6 * 1, 6 * 3, 6 * 4));
    ExpertTrip(comm, exchange, {WorkedExample::kConfig}).run();
    comm.barrier();
    comm.destroy();
    refuses("has been destroyed", [&] { exchange.dispatch(tokens); });
    EXPECT_EQ(floats_in(first.rows())[1], 2);
  });
}

TEST(Experts, FindRanksThatDisagree) {
  const auto disagree =
      [](const std::vector<std::string>& words,
         const std::function<void(const Comm&, const moe::Exchange&, const moe::Tokens&)>& calls) {
        on_ranks(2, [&](Comm& comm) {
          const WorkedExample given(comm.rank());
          const moe::Exchange exchange(comm, WorkedExample::kConfig);
          expect_error(TUTTI_MISMATCH, words, [&] { calls(comm, exchange, {given.x, given.ids}); });
        });
      };
  disagree({"rank 0 called moe_create(4 experts, top_k 1, hidden 2,",
            "rank 1 called moe_create(4 experts, top_k 1, hidden 3,"},
           [](const Comm& comm, auto&&...) {
             moe::Exchange(comm, {4, 1, comm.rank() + std::size_t{2}, 1}).get();
           });
  disagree({"rank 0 called moe_dispatch(exchange 1, f32)", "rank 1 called barrier()"},
           [](const Comm& comm, const auto& exchange, const auto& tokens) {
             comm.rank() == 0 ? static_cast<void>(exchange.dispatch(tokens)) : comm.barrier();
           });
  disagree({"rank 1 called moe_dispatch(exchange 1, i8)"},
           [](const Comm& comm, const auto& exchange, moe::Tokens tokens) {
             tokens.quantization = static_cast<tutti_moe_quantization>(comm.rank());
             exchange.dispatch(tokens);
           });
  disagree(
      {"rank 0 called moe_combine(exchange 1, batch 1)", "rank 1 called moe_combine(exchange 1, batch 2)"},
      [](const Comm& comm, const auto& exchange, const auto& tokens) {
        const std::array batches{exchange.dispatch(tokens), exchange.dispatch(tokens)};
        Floats out(6);
        exchange.combine(batches[comm.rank()], {batches[0].rows(), out});
      });
}

TEST(Experts, NameTheDeadAndTheLate) {
  const ExpertCase test{{.experts = 5, .top_k = 2, .hidden = 3, .max_tokens = 2}};
  for (const bool before_combine : {false, true}) {
    for (const bool dies : {false, true}) {
      in_processes(3,
                   [&](Comm& comm) {
                     const moe::Exchange exchange(comm, test.config);
                     ExpertTrip trip(comm, exchange, test);
                     if (before_combine) {
                       trip.send_tokens();
                       trip.receive_tokens();
                     }
                     comm.barrier();
                     if (comm.rank() == 2) {
                       std::this_thread::sleep_for(dies ? 50ms : 20s);
                       kill(getpid(), SIGKILL);
                     }
                     if (!dies) comm.set_timeout(0.2);
                     expect_error(dies ? TUTTI_PEER_LOST : TUTTI_TIMEOUT,
                                  {"rank 2 (pid", dies ? "was killed" : "has not entered",
                                   before_combine ? "moe_combine" : "moe_dispatch"},
                                  [&] {
                                    if (!before_combine) trip.run();
                                    trip.send_outputs();
                                    trip.receive_outputs();
                                  });
                   },
                   {}, {2});
    }
  }
}

}  // namespace
}  // namespace tutti::test
