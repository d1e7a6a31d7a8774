// What becomes of a CUDA stream whose call fails.
#include <csignal>
#include <thread>

#include "support.hpp"

namespace tutti::test {
namespace {

// Rank 1 makes the call on a stream that does not move, and then does `mischief`. No rank may see the call
// succeed, and the streams of the others must go on.
void expect_released(const Body& mischief, tutti_status status, const std::vector<std::string>& words,
                     double timeout = 60) {
  const Shared<std::atomic<int>> queued;
  const auto body = [&](Comm& comm, const CudaStream& stream) {
    const DeviceWords values(stream, words_of(comm.rank(), 4099));
    check(tutti_comm_set_timeout(comm.get(), timeout));
    void* const spare = allocate_a_little();
    const auto gate = comm.rank() == 1 ? std::make_unique<Gate>(stream) : nullptr;
    const Request request = comm.on(stream.queue()).all_reduce(values.span());
    ++*queued;
    ASSERT_TRUE(eventually([&] { return *queued == comm.size(); }));
    if (gate) mischief(comm);
    // This waits for the stream inside the driver.
    check(tutti_cuda_free(spare));
    expect_error(
        status, words, [&] { request.wait(); }, kPromptly + 1s);
    stream.synchronize();
  };
  in_processes(3, with_stream(body), {}, {1});
}

TEST(Gpu, ADeadPeerReleasesTheStreams) {
  expect_released([](Comm&) { suffer(SIGKILL); }, TUTTI_PEER_LOST, {"rank 1"});
}

TEST(Gpu, AnAbortReleasesTheStreams) {
  expect_released(
      [](Comm& comm) {
        comm.abort();
        std::this_thread::sleep_for(1h);
      },
      TUTTI_PEER_LOST, {"rank 1", "aborted"});
}

TEST(Gpu, ATimeoutNamesTheRankWhoseStreamIsHeldUp) {
  expect_released([](Comm&) { std::this_thread::sleep_for(1h); }, TUTTI_TIMEOUT, {"rank 1", "CUDA stream"},
                  0.4);
}

TEST(Gpu, ADeadSenderReleasesAReceive) {
  const auto body = [](Comm& comm, const CudaStream& stream) {
    const DeviceWords values(stream, Words(9));
    if (comm.rank() == 1) {
      comm.barrier();
      suffer(SIGKILL);
    }
    const Request request = comm.on(stream.queue()).recv(values.span(), 1);
    tutti_barrier(comm.get());
    stream.synchronize();
    expect_error(TUTTI_PEER_LOST, {"rank 1"}, [&] { request.wait(); });
  };
  in_processes(2, with_stream(body), {}, {1});
}

// Rank 1 dies once rank 0 has made its call.
void expect_held(bool is_message,
                 const std::function<void(Comm&, const CudaStream&, const Request&)>& afterwards) {
  const Shared<std::atomic<bool>> is_queued;
  const auto body = [&](Comm& comm, const CudaStream& stream) {
    const DeviceWords values(stream, Words(9));
    if (comm.rank() == 1 && eventually([&] { return is_queued->load(); })) suffer(SIGKILL);
    stream.queue().hold_on_failure();
    const auto calls = comm.on(stream.queue());
    const Request request = is_message ? calls.recv(values.span(), 1) : calls.all_reduce(values.span());
    *is_queued = true;
    afterwards(comm, stream, request);
  };
  in_processes(2, with_stream(body), {}, {1});
}

TEST(Gpu, AStreamThatHoldsOnFailureGoesOnOnlyAfterAnAbort) {
  for (const bool is_message : {false, true})
    expect_held(is_message, [](Comm& comm, const CudaStream& stream, const Request& request) {
      expect_error(TUTTI_PEER_LOST, {"rank 1"}, [&] { request.wait(); });
      std::this_thread::sleep_for(100ms);
      EXPECT_EQ(cu().query_stream(stream.handle()), Result::not_ready);
      comm.abort();
      stream.synchronize();
    });
}

TEST(Gpu, EndingOneCommunicatorDoesNotWaitForTheHeldStreamOfAnother) {
  const Variable fake("FAKE_CUDA", "own_queues");
  const Shared<std::atomic<bool>> is_queued;
  const auto body = [&](Comm& world) {
    std::array comms{*world.split(0, 0), *world.split(0, 0)};
    const std::array<CudaStream, 2> streams;
    for (const int index : {0, 1}) expect_usable_on(comms[index], streams[index]);
    if (world.rank() == 1 && eventually([&] { return is_queued->load(); })) suffer(SIGKILL);
    for (const int index : {0, 1}) {
      streams[index].queue().hold_on_failure();
      comms[index].on(streams[index].queue()).barrier();
    }
    *is_queued = true;
    for (const int index : {0, 1}) {
      expect_error(TUTTI_PEER_LOST, {"rank 1"}, [&] { streams[index].queue().synchronize(); });
      comms[index].abort();
      comms[index].destroy();
    }
    for (const CudaStream& stream : streams) stream.synchronize();
    world.abort();
  };
  in_processes(2, body, {}, {1});
}

TEST(Gpu, AStreamThatIsHeldUnnoticedEndsInAnErrorOfCuda) {
  expect_held(false, [](Comm&, const CudaStream& stream, const Request&) {
    EXPECT_NE(cu().synchronize(stream.handle()), Result::success);
    // Its stream can no longer be destroyed.
    _exit(testing::Test::HasFailure() ? 1 : 0);
  });
}

TEST(FakeGpu, ACrashedKernelFailsTheCallOnEveryRank) {
  const Shared<std::atomic<int>> queued;
  in_processes(2, with_stream([&](Comm& comm, const CudaStream& stream) {
                 const std::span values(reinterpret_cast<Word*>(stream.allocate(36)), 9);
                 const Gate gate(stream);
                 if (comm.rank() == 1) stream.free(values.data());
                 const Request request = comm.on(stream.queue()).all_reduce(values);
                 ++*queued;
                 ASSERT_TRUE(eventually([&] { return *queued == 2; }));
                 gate.open();
                 expect_error(TUTTI_SYSTEM_ERROR, {"illegal address"}, [&] { request.wait(); });
                 // Its stream can no longer be destroyed.
                 _exit(testing::Test::HasFailure() ? 1 : 0);
               }));
}

}  // namespace
}  // namespace tutti::test
