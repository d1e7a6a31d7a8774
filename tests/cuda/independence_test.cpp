// A call holds up neither its thread, nor a stream that is not its own.
#include <deque>
#include <thread>

#include "support.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kManyWords = 700'001;

// The last rank makes its calls only after `meanwhile` has run on all others, which have made theirs.
void with_a_late_rank(const std::function<void(const Comm&, const CudaStream&)>& meanwhile) {
  const Shared<std::atomic<int>> early;
  const auto body = [&](Comm& comm, const CudaStream& stream) {
    const int rank = comm.rank();
    const auto calls = comm.on(stream.queue());
    const DeviceWords sums(stream, words_of(rank, kManyWords));
    const DeviceWords own(stream, words_of(rank, kManyWords, 1));
    const DeviceWords got(stream, Words(kManyWords));
    const DeviceWords uneven(stream, Words(6));
    const DeviceWords weighed(stream, {5, 7});
    const DeviceWords scalar(stream, {rank + 1U});
    tutti_op op = TUTTI_SUM;
    check(tutti_op_create_premul_sum_deferred(comm.get(), &op, scalar.data(), TUTTI_U32));
    const auto pass_on = [&] {
      Group group;
      group.use(stream.queue());
      comm.recv(got.span(), (rank + 2) % 3);
      comm.send(own.span(), (rank + 1) % 3);
      group.end();
    };
    pass_on();
    stream.synchronize();

    if (rank == 2) {
      ASSERT_TRUE(eventually([&] { return *early == 2; }, 5s));
    }
    const std::vector<std::size_t> sent(3, rank + 1);
    const std::array<std::size_t, 3> expected{1, 2, 3};
    calls.all_reduce(sums.span());
    if (meanwhile) meanwhile(comm, stream);
    calls.all_to_all_v(own.span().first(3 * sent[0]), {sent}, uneven.span(), {expected});
    calls.all_reduce(weighed.span(), op);
    pass_on();
    ++*early;

    stream.queue().synchronize();
    EXPECT_TRUE(same(sums.read(), sums_of(3, kManyWords)));
    EXPECT_TRUE(same(got.read(), words_of((rank + 2) % 3, kManyWords, 1)));
    EXPECT_EQ(uneven.read().back(), words_of(2, kManyWords, 1)[3 * rank + 2]);
    EXPECT_EQ(weighed.read(), (Words{30, 42}));
  };
  in_processes(3, with_stream(body));
}

TEST(Gpu, CallsReturnBeforeAPeerHasMadeThem) {
  const Variable fake("FAKE_CUDA", "allocations_wait");
  with_a_late_rank({});
}

// Ranks that are threads need a GPU each for that.
TEST(FakeGpu, EvenTheFirstCallReturnsAtOnce) {
  const Variable fake("FAKE_CUDA", "allocations_wait");
  const Shared<std::atomic<int>> early;
  on_ranks(3, [&](Comm& comm) {
    const CudaStream stream(comm.rank());
    check(tutti_comm_announce_cuda_device(comm.get(), comm.rank()));
    const DeviceWords values(stream, Words(kManyWords, comm.rank()));
    const auto sum = [&] { comm.on(stream.queue()).all_reduce(values.span()); };
    *early = 0;
    comm.barrier();
    if (comm.rank() == 2) {
      ASSERT_TRUE(eventually([&] { return *early == 2; }, 5s));
    }
    sum();
    sum();
    ++*early;
    EXPECT_TRUE(same(values.read(), Words(kManyWords, 9)));
  });
}

TEST(Gpu, OtherStreamsGoOnWhileACallWaitsForAPeer) {
  with_a_late_rank([](const Comm&, const CudaStream&) {
    const CudaStream other;
    EXPECT_EQ(DeviceWords(other, {3, 1, 4}).read(), (Words{3, 1, 4}));
  });
}

// On one hardware queue, a wait for the message would stand in the way of the send.
TEST(Gpu, AReceiveDoesNotHoldUpASendOnAnotherStream) {
  const Variable fake("FAKE_CUDA", "allocations_wait");
  in_processes(2, [](Comm& comm) {
    const std::array<CudaStream, 2> streams;
    const DeviceWords own(streams[1], words_of(comm.rank(), kManyWords));
    const DeviceWords got(streams[0], Words(kManyWords));
    check(tutti_comm_set_timeout(comm.get(), 5));
    for (int round = 0; round < 2; ++round) {
      const Request receive = comm.on(streams[0].queue()).recv(got.span(), 1 - comm.rank());
      comm.on(streams[1].queue()).send(own.span(), 1 - comm.rank()).wait();
      receive.wait();
      EXPECT_TRUE(same(got.read(), words_of(1 - comm.rank(), kManyWords)));
    }
  });
}

TEST(Gpu, ManyReceivesLeaveRoomForTheirSends) {
  const Variable fake("FAKE_CUDA", "own_queues");
  in_processes(2, [](Comm& comm) {
    constexpr int kTags = 6;
    const std::array<CudaStream, kTags + 1> streams;
    const DeviceWords own(streams.back(), words_of(comm.rank(), kManyWords));
    std::deque<DeviceWords> got;
    check(tutti_comm_set_timeout(comm.get(), 10));
    for (int tag = 0; tag < kTags; ++tag)
      comm.on(streams[tag].queue())
          .recv(got.emplace_back(streams[tag], Words(kManyWords)).span(), 1 - comm.rank(), tag);
    for (int tag = 0; tag < kTags; ++tag)
      comm.on(streams.back().queue()).send(own.span(), 1 - comm.rank(), tag);
    for (const DeviceWords& words : got)
      EXPECT_TRUE(same(words.read(), words_of(1 - comm.rank(), kManyWords)));
  });
}

// Rank 1 makes its calls in the opposite order, so all must run at once on rank 0.
TEST(Gpu, ManyLongCollectivesFitOneGpu) {
  const Variable fake("FAKE_CUDA", "own_queues");
  in_processes(2, [](Comm& world) {
    struct Member {
      explicit Member(Comm own) : comm(std::move(own)) {}

      Comm comm;
      CudaStream stream;
      DeviceWords values{stream, Words(kManyWords, 1)};
    };
    std::vector<std::unique_ptr<Member>> members(7);
    for (auto& member : members) member = std::make_unique<Member>(*world.split(0, 0));
    if (world.rank() == 1) std::ranges::reverse(members);
    for (const auto& member : members) {
      check(tutti_comm_set_timeout(member->comm.get(), 10));
      member->comm.on(member->stream.queue()).all_reduce(member->values.span());
      if (world.rank() == 1) member->stream.synchronize();
    }
    for (const auto& member : members) EXPECT_TRUE(same(member->values.read(), Words(kManyWords, 2)));
  });
}

TEST(Gpu, CallsWorkWhereLaunchesWaitForTheirKernels) {
  const Variable blocking("CUDA_LAUNCH_BLOCKING", "1");
  on_ranks(2, with_stream([](Comm& comm, const CudaStream& stream) {
             const DeviceWords values(stream, words_of(comm.rank(), kManyWords));
             const auto calls = comm.on(stream.queue());
             comm.rank() == 0 ? calls.send(values.span(), 1) : calls.recv(values.span(), 0);
             EXPECT_TRUE(same(values.read(), words_of(0, kManyWords)));
           }));
}

TEST(Gpu, CallsOnSeveralStreamsSurviveAnyOrderThatCudaMayChoose) {
  const Variable fake("FAKE_CUDA", "reorders");
  on_ranks(3, with_stream([](Comm& comm, const CudaStream& stream) {
             const CudaStream other;
             const DeviceWords values(stream, Words(kManyWords, 1));
             stream.synchronize();
             check(tutti_comm_set_timeout(comm.get(), 5));
             for (int call = 0; call < 6; ++call)
               comm.on((call % 2 == 0 ? stream : other).queue()).all_reduce(values.span());
             other.queue().synchronize();
             EXPECT_TRUE(same(values.read(), Words(kManyWords, 729)));
           }));
}

// The legacy stream begins nothing while a blocking stream is busy.
TEST(Gpu, AGroupMaySpanTheLegacyStreamAndABlockingOne) {
  in_processes(2, [](Comm& comm) {
    const CudaStream blocking(0, 0);
    const Stream legacy = Stream::cuda(0, nullptr);
    const DeviceWords own(blocking, words_of(comm.rank(), kManyWords));
    const DeviceWords got(blocking, Words(kManyWords));
    check(tutti_comm_set_timeout(comm.get(), 5));
    Group group;
    group.use(blocking.queue());
    comm.recv(got.span(), 1 - comm.rank());
    group.use(legacy);
    comm.send(own.span(), 1 - comm.rank());
    group.end();
    EXPECT_TRUE(same(got.read(), words_of(1 - comm.rank(), kManyWords)));
  });
}

TEST(Gpu, RanksOfOneProcessMayShareTheLegacyStream) {
  in_threads(3, [](Comm& comm) {
    const CudaStream blocking(0, 0);
    const Stream legacy = Stream::cuda(0, nullptr);
    for (std::size_t round = 0; round < 3; ++round) {
      const DeviceWords values(blocking, words_of(comm.rank(), kManyWords, round));
      comm.on(legacy).all_reduce(values.span());
      EXPECT_TRUE(same(values.read(), sums_of(3, kManyWords, round)));
    }
  });
}

// Rank 1 makes the calls one by one, in both orders, and its thread is ahead of its stream.
TEST(Gpu, AGroupPairsUpWithSingleCallsInAnyOrder) {
  in_processes(2, [](Comm& comm) {
    const CudaStream stream;
    for (std::size_t round = 0; round < 4; ++round) {
      const DeviceWords message(stream, words_of(comm.rank(), kManyWords, round));
      const DeviceWords values(stream, words_of(comm.rank(), 9, round));
      const auto calls = comm.on(stream.queue());
      if (comm.rank() == 0) {
        Group group;
        group.use(stream.queue());
        comm.all_reduce(values.span());
        comm.send(message.span(), 1);
        group.end();
      } else {
        if (round % 2 == 0) calls.recv(message.span(), 0);
        calls.all_reduce(values.span());
        if (round % 2 != 0) calls.recv(message.span(), 0);
      }
      EXPECT_TRUE(same(message.read(), words_of(0, kManyWords, round)));
      EXPECT_TRUE(same(values.read(), sums_of(2, 9, round)));
    }
  });
}

// More than there are pages for commands, or places in a stream.
TEST(FakeGpu, AThreadThatIsFarAheadWaitsForRoom) {
  in_processes(2, with_stream([](Comm& comm, const CudaStream& stream) {
                 constexpr std::size_t kCalls = 1501;
                 const DeviceWords values(stream, words_of(comm.rank(), kCalls));
                 const Gate gate(stream);
                 const std::jthread opener([&] {
                   std::this_thread::sleep_for(comm.rank() * 200ms);
                   gate.open();
                 });
                 const std::size_t pinned = usage().pinned_bytes;
                 for (std::size_t call = 0; call < kCalls; ++call)
                   comm.on(stream.queue()).all_reduce(values.span().subspan(call, 1));
                 EXPECT_TRUE(same(values.read(), sums_of(2, kCalls)));
                 EXPECT_EQ(usage().pinned_bytes, pinned);
               }));
}

}  // namespace
}  // namespace tutti::test
