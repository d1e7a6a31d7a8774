// What only calls on CUDA streams can get wrong. The suite FakeGpu needs what only the fake driver can do.
#include <thread>

#include "algorithms/families.hpp"
#include "support.hpp"
#include "support/elements.hpp"

namespace tutti::test {
namespace {

TEST(Gpu, ACallHasItsPlaceInTheStream) {
  in_processes(3, with_stream([](Comm& comm, const CudaStream& stream) {
                 const DeviceWords input(stream, words_of(comm.rank(), 4099));
                 const DeviceWords values(stream, Words(4099));
                 const DeviceWords result(stream, Words(4099));
                 const Gate gate(stream);
                 stream.copy(values.data(), input.data(), input.span().size_bytes());
                 const Request request = comm.on(stream.queue()).all_reduce(values.span());
                 stream.copy(result.data(), values.data(), values.span().size_bytes());
                 EXPECT_FALSE(request.wait_for(30ms));
                 gate.open();
                 EXPECT_TRUE(same(result.read(), sums_of(3, 4099)));
                 request.wait();
               }));
}

TEST(Gpu, CallsRunAheadOnSeveralStreamsAndBetweenCallsOnTheHost) {
  const Variable queues("FAKE_CUDA", "own_queues");
  const Body body = [](Comm& comm) {
    const std::array<CudaStream, 2> streams;
    std::vector<std::unique_ptr<DeviceWords>> arrays(40);
    const auto count_of = [](std::size_t call) {
      return core::mix(5, call) % (call % 9 == 0 ? 3'000'000 : 3000);
    };
    for (std::size_t call = 0; call < arrays.size(); ++call)
      arrays[call] = std::make_unique<DeviceWords>(streams[(call + comm.rank()) % 2],
                                                   words_of(comm.rank(), count_of(call), call));
    for (std::size_t call = 0; call < arrays.size(); ++call) {
      const auto calls = comm.on(streams[(call + comm.rank()) % 2].queue());
      call % 4 < 2 ? calls.all_reduce(arrays[call]->span()) : calls.broadcast(arrays[call]->span(), 1);
      if (call % 7 == 0) expect_usable(comm);
    }
    for (std::size_t call = 0; call < arrays.size(); ++call)
      EXPECT_TRUE(same(arrays[call]->read(),
                       call % 4 < 2 ? sums_of(3, count_of(call), call) : words_of(1, count_of(call), call)))
          << call;
  };
  on_ranks(3, body, {.staging_bytes = kSmallStaging});
}

TEST(Gpu, ACallSeesTheResultOfTheOneBefore) {
  const Variable queues("FAKE_CUDA", "own_queues");
  on_ranks(2, with_stream([](Comm& comm, const CudaStream& stream) {
             const CudaStream other;
             for (Word round = 0; round < 300; ++round) {
               const DeviceWords values(stream, {round + comm.rank()});
               Group group;
               group.use(stream.queue());
               comm.all_reduce(values.span());
               group.use(round % 2 == 0 ? stream.queue() : other.queue());
               comm.all_reduce(values.span());
               group.end();
               other.synchronize();
               ASSERT_EQ(values.read()[0], 4 * round + 2);
             }
           }));
}

// Each of two ranks has dispatched one token to the other.
struct SwappedToken {
  SwappedToken(const Comm& comm, const CudaStream& stream)
      : exchange(comm, {.experts = 2, .top_k = 1, .hidden = 4, .max_tokens = 1}, &stream.queue()),
        token{1, 2, 3, static_cast<float>(comm.rank())},
        rows(stream, token),
        out(stream, std::vector<float>(4)),
        ids{1 - comm.rank()},
        batch(exchange.dispatch({rows.span(), ids})) {}

  moe::Exchange exchange;
  std::vector<float> token;
  DeviceArray<float> rows;
  DeviceArray<float> out;
  std::array<int, 1> ids;
  moe::Batch batch;
};

TEST(Gpu, CombineWaitsForTheExpertsThatWriteIntoTheLentRoom) {
  in_processes(2, with_stream([](Comm& comm, const CudaStream& stream) {
                 const SwappedToken swapped(comm, stream);
                 const auto& [exchange, token, rows, out, ids, batch] = swapped;
                 const Output room = exchange.outputs(batch);
                 const Gate gate(stream);
                 const std::jthread slow_expert([&] {
                   std::this_thread::sleep_for(comm.rank() * 100ms);
                   gate.open();
                 });
                 stream.copy(room.data, batch.rows().data, sizeof(float) * token.size());
                 exchange.combine(batch, {room, out.span()});
                 EXPECT_EQ(out.read(), token);
               }));
}

TEST(Gpu, AGrowingBatchWaitsForNoOtherStream) {
  const Variable queues("FAKE_CUDA", "own_queues");
  on_ranks(1, with_stream([](Comm& comm, const CudaStream& stream) {
             const moe::Exchange exchange(comm, {.experts = 1, .top_k = 1, .hidden = 512, .max_tokens = 99},
                                          &stream.queue());
             const DeviceArray<float> rows(stream, std::vector<float>(std::size_t{99} * 512));
             const CudaStream other;
             const Gate gate(other);
             for (const std::size_t tokens : {1, 9, 99}) {
               const std::vector<int> ids(tokens);
               EXPECT_EQ(exchange.dispatch({rows.span().first(tokens * 512), ids}).row_count(), tokens);
             }
           }));
}

// Rank 0 receives and ends, while rank 1 has yet to open the memory that its rows have just got.
TEST(Gpu, APeerThatIsLateToReceiveStillFindsTheRows) {
  on_ranks(2, [](Comm& comm) {
    const CudaStream stream;
    const SwappedToken swapped(comm, stream);
    const auto& [exchange, token, rows, out, ids, batch] = swapped;
    exchange.combine_send(batch, {batch.rows(), out.span()});
    std::this_thread::sleep_for(comm.rank() * 200ms);
    exchange.combine_receive(batch);
    EXPECT_EQ(out.read(), token);
  });
}

TEST(Gpu, ACaptureOnAnotherStreamIsLeftAlone) {
  in_processes(2, [](Comm& comm) {
    const std::array<CudaStream, 2> streams;
    const DeviceWords values(streams[0], words_of(comm.rank(), 9));
    must(cu().begin_capture(streams[1].handle(), 0));
    comm.on(streams[0].queue()).all_reduce(values.span()).wait();
    CUgraph_st* graph = nullptr;
    must(cu().end_capture(streams[1].handle(), &graph));
    EXPECT_TRUE(same(values.read(), sums_of(2, 9)));
  });
}

TEST(Gpu, EveryFamilyGivesTheBitsThatItGivesOnTheHost) {
  for (const core::Family& entry : core::families()) {
    const std::string name(entry.name);
    const char* const family = name.c_str();
    // On a GPU of its own, each rank has several blocks.
    const Body body = [](Comm& comm) {
      // A longer call may be sliced differently on a GPU, which changes the bits of a ring's sum.
      constexpr std::size_t kCount = std::size_t{5} * 777;
      int devices = 0;
      check(tutti_cuda_device_count(&devices));
      const CudaStream stream(comm.rank() % devices);
      Bytes values = random_elements(TUTTI_BF16, kCount, comm.rank());
      const DeviceArray<std::byte> on_device(stream, values);
      comm.on(stream.queue()).all_reduce(Output(on_device.data(), kCount, TUTTI_BF16), TUTTI_AVG);
      comm.all_reduce(Output(values.data(), kCount, TUTTI_BF16), TUTTI_AVG);
      EXPECT_TRUE(on_device.read() == values);
      expect_usable_on(comm, stream, 700'001);
    };
    SCOPED_TRACE(family);
    in_threads(5, body, {.staging_bytes = kSmallStaging, .algorithm = family});
  }
}

TEST(Gpu, BlocksThatMoveWithinOneBufferArriveWhole) {
  in_processes(2, with_stream([](Comm& comm, const CudaStream& stream) {
                 constexpr std::size_t kCount = 70'001;
                 const std::array counts{kCount, kCount};
                 const DeviceWords values(stream, words_of(comm.rank(), 2 * kCount + 999));
                 comm.on(stream.queue())
                     .all_to_all_v(values.span().first(2 * kCount), {counts}, values.span().subspan(999),
                                   {counts});
                 const Words found = values.read();
                 for (const int peer : {0, 1}) {
                   const Words sent = words_of(peer, 2 * kCount + 999);
                   EXPECT_TRUE(std::ranges::equal(std::span(found).subspan(999 + peer * kCount, kCount),
                                                  std::span(sent).subspan(comm.rank() * kCount, kCount)));
                 }
               }));
}

struct RingRank {
  static constexpr std::size_t kCount = 300'001;

  RingRank(const Comm& member, int device) : comm(member), stream(device) {}
  // It receives before it sends, and has a collective between the two.
  void record(const Group& group) const {
    group.use(stream.queue());
    comm.recv(got.span(), (comm.rank() + comm.size() - 1) % comm.size());
    comm.all_reduce(own.span(), sum.span());
    comm.send(own.span(), (comm.rank() + 1) % comm.size());
  }
  void verify() const {
    EXPECT_TRUE(same(got.read(), words_of((comm.rank() + comm.size() - 1) % comm.size(), kCount)));
    EXPECT_TRUE(same(sum.read(), sums_of(comm.size(), kCount)));
  }

  const Comm& comm;
  CudaStream stream;
  DeviceWords own{stream, words_of(comm.rank(), kCount)};
  DeviceWords got{stream, Words(kCount)};
  DeviceWords sum{stream, Words(kCount)};
};

TEST(Gpu, TheCallsOfAGroupCannotBlockEachOther) {
  in_processes(3, [](Comm& comm) {
    const RingRank rank(comm, 0);
    Group group;
    rank.record(group);
    group.end();
    rank.verify();
  });
}

TEST(Gpu, OneThreadDrivesAllRanksOnAllDevices) {
  int devices = 0;
  check(tutti_cuda_device_count(&devices));
  const std::vector<Comm> comms = Comm::create_all(5);
  std::vector<std::unique_ptr<RingRank>> ranks;
  ranks.reserve(comms.size());
  for (const Comm& comm : comms) ranks.push_back(std::make_unique<RingRank>(comm, comm.rank() / 2 % devices));
  Group group;
  for (const auto& rank : ranks) rank->record(group);
  group.end();
  for (const auto& rank : ranks) rank->verify();
}

TEST(Gpu, MoreRanksThanCanShareMemoryGoThroughTheHost) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  in_threads(65, with_stream([](Comm&, const CudaStream&) {}), {.staging_bytes = kSmallStaging});
}

TEST(Gpu, ADeferredScalarIsReadInTheStreamsOrder) {
  on_ranks(2, with_stream([](Comm& comm, const CudaStream& stream) {
             const DeviceWords scalar(stream, {0});
             const DeviceWords values(stream, {5, 7});
             tutti_op op = TUTTI_SUM;
             check(tutti_op_create_premul_sum_deferred(comm.get(), &op, scalar.data(), TUTTI_U32));
             const DeviceWords later(stream, {10U * comm.rank() + 1});
             stream.copy(scalar.data(), later.data(), sizeof(Word));
             comm.on(stream.queue()).all_reduce(values.span(), op);
             EXPECT_EQ(values.read(), (Words{60, 84}));
           }));
}

TEST(Gpu, ACaptureIsRefused) {
  in_processes(
      2, with_stream([](Comm& comm, const CudaStream& stream) {
        const DeviceWords values(stream, Words(4));
        const moe::Exchange exchange(comm, {.experts = 2, .top_k = 1, .hidden = 4, .max_tokens = 1},
                                     &stream.queue());
        const auto calls = comm.on(stream.queue());
        must(cu().begin_capture(stream.handle(), kRelaxedCapture));
        expect_error(TUTTI_UNSUPPORTED, {"outside the capture"}, [&] { calls.all_reduce(values.span()); });
        expect_error(TUTTI_UNSUPPORTED, {"outside the capture"}, [&] { calls.send(values.span(), 0); });
        expect_error(TUTTI_UNSUPPORTED, {"outside the capture"}, [&] { exchange.dispatch({}); });
        CUgraph_st* graph = nullptr;
        must(cu().end_capture(stream.handle(), &graph));
        expect_usable_on(comm, stream);
      }));
}

TEST(FakeGpu, WhatCannotWorkIsRefusedWithoutATrace) {
  on_ranks(
      2, with_stream([](Comm& comm, const CudaStream& stream) {
        const DeviceWords values(stream, Words(4));
        const CudaStream other(1);
        const DeviceWords elsewhere(other, Words(4));
        Words on_host(4);
        const std::array<float, 4> row{};
        const std::array ids{0};
        const auto calls = comm.on(stream.queue());
        const auto expect_invalid = [](const char* words, const auto& call) {
          expect_error(TUTTI_INVALID_ARGUMENT, {words}, call);
        };
        expect_invalid("`in` is not memory that GPU 0 can reach",
                       [&] { calls.all_reduce(on_host, values.span()); });
        expect_invalid("`out` is not memory that GPU 0 can reach", [&] { calls.recv(elsewhere.span(), 0); });
        expect_invalid("ends before the 20 bytes", [&] { calls.all_reduce(std::span(values.data(), 5)); });
        expect_invalid("a communicator for each",
                       [&] { comm.on(other.queue()).all_reduce(elsewhere.span()); });
        expect_invalid("primary context of GPU 0",
                       [&] { comm.on(Stream::cuda(0, other.handle())).barrier(); });
        expect_invalid("it must be 0 to 7", [&] { Stream::cuda(8, nullptr); });
        expect_invalid("tutti_stream_create_cuda", [&] { Group().use(Stream()); });
        expect_invalid("tutti_group_use_stream", [&] { Group().end(stream.queue()); });
        expect_invalid("freed already", [&] { check(tutti_cuda_free(values.data())); });
        expect_error(TUTTI_UNSUPPORTED, {"only collectives and messages"}, [&] { calls.signal(0, 0); });
        expect_error(TUTTI_UNSUPPORTED, {"cudaLaunchHostFunc"}, [&] { stream.queue().callback([] {}); });
        const moe::Exchange exchange(comm, {.experts = 2, .top_k = 1, .hidden = 4, .max_tokens = 1},
                                     &stream.queue());
        const Input one_row(values.data(), 4, TUTTI_F32);
        expect_invalid("`expert_ids` is not memory", [&] {
          exchange.dispatch({one_row, Input(elsewhere.data(), 1, TUTTI_I32)});
        });
        expect_invalid("not aligned", [&] {
          exchange.dispatch({Input(reinterpret_cast<char*>(values.data()) + 2, 4, TUTTI_F32), ids});
        });
        expect_invalid("`rows` is not memory", [&] { exchange.dispatch({row, ids}); });
        expect_usable_on(comm, stream);
      }));
}

TEST(Gpu, WithoutADeviceEveryCallSaysSo) {
  const Variable devices("CUDA_VISIBLE_DEVICES", "");
  expect_error(
      TUTTI_UNSUPPORTED, {"there is no GPU", "CUDA_VISIBLE_DEVICES"}, [] { Stream::cuda(0, nullptr); }, 30s);
}

TEST(Gpu, ACallOnTheHostDoesNotPairUpWithOneOnAStream) {
  in_processes(2, with_stream([](Comm& comm, const CudaStream& stream) {
                 const DeviceWords values(stream, Words(9));
                 Words on_host(9);
                 expect_error(TUTTI_MISMATCH, {"CUDA stream"}, [&] {
                   comm.rank() == 0 ? comm.all_reduce(on_host)
                                    : comm.on(stream.queue()).all_reduce(values.span()).wait();
                 });
               }));
  in_processes(2, [](Comm& comm) {
    const CudaStream stream;
    expect_error(TUTTI_MISMATCH, {"disagree"}, [&] {
      moe::Exchange(comm, {.experts = 2, .top_k = 1, .hidden = 4, .max_tokens = 1},
                    comm.rank() == 0 ? &stream.queue() : nullptr);
    });
  });
}

TEST(FakeGpu, AllMemoryIsGivenBack) {
  on_ranks(3, with_stream([](Comm& comm, const CudaStream& stream) {
             const auto memory_left = [&] {
               // What peers still had open goes with a later call that frees something.
               for (int sweep = 0; sweep < 2; ++sweep) {
                 comm.barrier();
                 check(tutti_cuda_free(allocate_a_little()));
               }
               comm.barrier();
               stream.synchronize();
               std::size_t left = 0;
               std::size_t total = 0;
               must(cu().memory_left(&left, &total));
               comm.barrier();
               return left;
             };
             const auto use_another = [&] {
               const Comm other = *comm.split(0, 0);
               expect_usable_on(other, stream);
               moe::Exchange(other, {.experts = 3, .top_k = 1, .hidden = 4, .max_tokens = 1}, &stream.queue())
                   .dispatch({});
             };
             use_another();
             const std::size_t before = memory_left();
             for (int round = 0; round < 5; ++round) use_another();
             EXPECT_EQ(memory_left(), before);
           }));
}

}  // namespace
}  // namespace tutti::test
