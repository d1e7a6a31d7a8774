#include <future>
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

// Holds up a stream until it is opened.
class Gate {
 public:
  explicit Gate(const Stream& stream) {
    stream.callback([opened = promise_.get_future().share()] { opened.wait(); });
  }
  void open() { promise_.set_value(); }

 private:
  std::promise<void> promise_;
};

TEST(Streams, ProgressWithNobodyWaiting) {
  on_ranks(3, [](Comm& comm) {
    Words data = words_of(comm.rank(), 700'001);
    std::promise<void> finished;
    const Stream stream;
    comm.on(stream).all_reduce(data);
    stream.callback([&] { finished.set_value(); });
    finished.get_future().wait();
    EXPECT_TRUE(same(data, sums_of(3, data.size())));
  });
}

TEST(Streams, RunAShortCallOnTheCallersThreadUpToItsFirstWait) {
  const std::vector<Comm> comms = Comm::create_all(2, {.transport = "auto"});
  const std::array<Stream, 2> streams;
  std::array words{words_of(0, 3), words_of(1, 3)};
  const Request first = comms[0].on(streams[0]).all_reduce(words[0]);
  const Request second = comms[1].on(streams[1]).all_reduce(words[1]);
  EXPECT_TRUE(same(words[1], sums_of(2, 3)));
  EXPECT_TRUE(second.test());
  first.wait();
  EXPECT_TRUE(same(words[0], sums_of(2, 3)));
}

// Each call feeds the next, so every asynchronous form must run, and in order.
TEST(Streams, RunEveryCallInOrder) {
  on_ranks(2, [](Comm& comm) {
    const int rank = comm.rank();
    std::array<int, 2> a{rank + 1, 10 * (rank + 1)};
    std::array<int, 2> b{};
    std::array<int, 1> one{};
    std::vector<std::size_t> counts{1, 1};
    std::vector<std::size_t> reversed{1, 0};
    std::vector<std::size_t> matrix{1, 1, 1, 1};
    int sender = -1;
    const Stream stream;
    Gate gate(stream);
    const auto later = comm.on(stream);
    later.all_reduce(a);               // 3 30
    later.reduce(a, b, TUTTI_SUM, 1);  // 6 60 on rank 1
    later.broadcast(b, 1);
    later.reduce_scatter(b, one);  // 12 | 120
    later.all_gather(one, a);
    later.all_to_all(a, b);                      // 12 12 | 120 120
    later.scatter(b, std::span(a).first(1), 1);  // 120 120
    later.gather(one, a, 0);                     // 12 120 | 120 120
    later.barrier();
    later.reduce_scatter_v(a, {counts, reversed}, one);      // 240 | 132
    later.all_gather_v(one, a, {counts, reversed});          // 132 240
    later.scatter_v(a, {counts}, one, 0);                    // 132 | 240
    later.gather_v(one, b, {counts, reversed}, 1);           // 12 12 | 240 132
    later.all_to_all_v(b, {counts, reversed}, a, {counts});  // 12 132 | 12 240
    later.all_to_all_matrix(a, b, matrix);                   // 12 12 | 132 240
    later.send(b, 1 - rank);
    const Request last = later.recv(a, TUTTI_ANY_SOURCE, 0, &sender);
    for (auto* array : {&counts, &reversed, &matrix}) std::ranges::fill(*array, 99);
    EXPECT_FALSE(last.test());
    gate.open();
    last.wait();
    EXPECT_TRUE(last.test());
    EXPECT_EQ(a, rank == 0 ? (std::array{132, 240}) : (std::array{12, 12}));
    EXPECT_EQ(sender, 1 - rank);
  });
}

TEST(Streams, KeepTheOrderOfCallsAcrossStreamsAndBlockingCalls) {
  on_ranks(3, [](Comm& comm) {
    const std::array<Stream, 2> streams;
    std::vector<Words> all(60);
    for (std::size_t call = 0; call < all.size(); ++call) {
      all[call] = words_of(comm.rank(), 1 + call * 50, call);
      const std::size_t way = (call + comm.rank()) % 3;
      if (way == 2)
        comm.all_reduce(all[call]);
      else
        comm.on(streams[way]).all_reduce(all[call]);
    }
    for (const Stream& stream : streams) stream.synchronize();
    for (std::size_t call = 0; call < all.size(); ++call)
      EXPECT_TRUE(same(all[call], sums_of(3, 1 + call * 50, call)));
  });
}

TEST(Streams, WaitForTheRecordThatAnEventHadAtTheTime) {
  const Stream first;
  const Stream second;
  const Event event;
  EXPECT_TRUE(event.test());
  std::vector<int> order;
  Gate gate(first);
  first.callback([&] { order.push_back(1); });
  first.record(event);
  second.wait(event);
  second.callback([&] { order.push_back(2); });
  EXPECT_FALSE(event.test());
  second.record(event);
  gate.open();
  event.wait();
  EXPECT_THAT(order, testing::ElementsAre(1, 2));
}

TEST(Streams, FinishTheCallsOfADestroyedCommunicator) {
  on_ranks(2, [](Comm& comm) {
    std::array value{comm.rank() + 1};
    const Stream stream;
    Gate gate(stream);
    comm.on(stream).all_reduce(value);
    comm.destroy();
    gate.open();
    stream.synchronize();
    EXPECT_EQ(value[0], 3);
  });
}

TEST(Streams, ReportErrorsToRequestsAndOnceToSynchronize) {
  on_ranks(2, [](Comm& comm) {
    Words data(comm.rank() + 1);
    const Stream stream;
    const Request request = comm.on(stream).all_reduce(data);
    expect_error(TUTTI_MISMATCH, {"count 1", "count 2"}, [&] { request.wait(); });
    expect_error(TUTTI_MISMATCH, {}, [&] { request.test(); });
    expect_error(TUTTI_MISMATCH, {}, [&] { stream.synchronize(); });
    stream.synchronize();
  });
}

TEST(Streams, SurviveCallbacksThatThrowOrWaitForThemselves) {
  const Stream stream;
  stream.callback([&] { stream.synchronize(); });
  expect_error(TUTTI_ABORTED, {"callback threw", "its own stream"}, [&] { stream.synchronize(); });
}

TEST(Streams, TimeOutACallBehindOneThatNeverStarts) {
  const Comm comm(create_id(), 0, 1, {.timeout_seconds = 0.2});
  const Stream stream;
  Gate gate(stream);
  comm.on(stream).barrier();
  expect_error(TUTTI_TIMEOUT, {"stream of an earlier call"}, [&] { comm.barrier(); });
  gate.open();
}

TEST(Groups, LetOneThreadDriveEveryRank) {
  const std::vector<Comm> comms = Comm::create_all(5);
  const Stream stream;
  for (const bool on_stream : {false, true}) {
    std::vector<Words> data(comms.size());
    Group outer;
    for (const Comm& comm : comms) {
      Group inner;
      data[comm.rank()] = words_of(comm.rank(), 300'001);
      comm.all_reduce(data[comm.rank()]);
      comm.broadcast(data[comm.rank()], 3);
      inner.end();
    }
    EXPECT_TRUE(same(data[0], words_of(0, 300'001)));
    if (on_stream)
      outer.end(stream).wait();
    else
      outer.end();
    for (const Words& result : data) EXPECT_TRUE(same(result, sums_of(5, result.size())));
  }
}

TEST(Groups, SpanCommunicatorsInAnyOrder) {
  const Id second_id = create_id();
  on_ranks(3, [&](Comm& first) {
    const Comm second(second_id, first.rank(), 3);
    const std::array<const Comm*, 2> comms{&first, &second};
    std::array<std::array<int, 1>, 2> values{{{1}, {10}}};
    if (first.rank() == 0) std::this_thread::sleep_for(20ms);
    Group group;
    for (const int which : {first.rank() % 2, 1 - first.rank() % 2}) comms[which]->all_reduce(values[which]);
    group.end();
    EXPECT_EQ(values[0][0] + values[1][0], 33);
  });
}

TEST(Streams, PassAFailureOnThroughEvents) {
  const Stream failing;
  const Stream waiting;
  const Event event;
  failing.callback([] { throw std::runtime_error("broken"); });
  failing.record(event);
  waiting.wait(event);
  expect_error(TUTTI_ABORTED, {"broken"}, [&] { event.wait(); });
  expect_error(TUTTI_ABORTED, {"broken"}, [&] { waiting.synchronize(); });
}

TEST(Groups, KeepTheirCallsWhenAnInnerOneIsCancelled) {
  const std::vector<Comm> comms = Comm::create_all(2);
  std::array<std::array<int, 1>, 2> values{{{1}, {2}}};
  Group outer;
  comms[0].all_reduce(values[0]);
  {
    const Group inner;
    comms[0].barrier();
  }
  comms[1].all_reduce(values[1]);
  outer.end();
  EXPECT_EQ(values[0][0], 3);
  static_assert(!std::is_convertible_v<std::vector<int>, Input>);
  expect_error(TUTTI_INVALID_ARGUMENT, {"has no type"}, [&] { comms[0].gather_v({}, {}, {}, 1); });
}

TEST(Groups, RunNothingIfCancelledAndRefuseMisuse) {
  on_ranks(2, [](Comm& comm) {
    const Stream stream;
    if (comm.rank() == 0) {
      const Group abandoned;
      comm.barrier();
      expect_error(TUTTI_INVALID_ARGUMENT, {"tutti_group_end_async"}, [&] { comm.on(stream).barrier(); });
    }
    expect_status(tutti_group_end(), TUTTI_INVALID_ARGUMENT, {"no group is open"});
    expect_usable(comm);
  });
}

}  // namespace
}  // namespace tutti::test
