// What calls cost in stream operations, in memory and on the bus. Only the fake driver counts that.
#include <deque>
#include <numeric>

#include "algorithms/families.hpp"
#include "select/selector.hpp"
#include "support.hpp"

namespace tutti::test {
namespace {

using core::kMiB;

std::size_t operations_of_all_reduce(const Comm& comm, const CudaStream& stream, std::size_t count) {
  const DeviceWords values(stream, words_of(comm.rank(), count));
  const std::size_t before = usage().operations;
  comm.on(stream.queue()).all_reduce(values.span()).wait();
  const std::size_t operations = usage().operations - before;
  EXPECT_TRUE(same(values.read(), sums_of(comm.size(), count)));
  return operations;
}

TEST(FakeGpu, AnAllReduceIsOneOperation) {
  for (const int ranks : {2, 3, 8})
    in_processes(ranks, with_stream([](Comm& comm, const CudaStream& stream) {
                   for (const std::size_t count : {1, 257, 262'147, 3'000'001})
                     EXPECT_EQ(operations_of_all_reduce(comm, stream, count), 1U) << count;
                 }));
}

// The count is the process's, so one thread makes the calls of all ranks.
double operations_of_threads(int ranks, std::size_t count, int devices) {
  const std::vector<Comm> comms = Comm::create_all(ranks);
  std::deque<CudaStream> streams;
  std::deque<DeviceWords> arrays;
  for (int rank = 0; rank < ranks; ++rank)
    arrays.emplace_back(streams.emplace_back(rank % devices), words_of(rank, count));
  const auto call = [&](std::size_t elements) {
    Group group;
    for (int rank = 0; rank < ranks; ++rank) {
      group.use(streams[rank].queue());
      comms[rank].all_reduce(arrays[rank].span().first(elements));
    }
    group.end();
    for (const CudaStream& stream : streams) stream.synchronize();
  };
  call(0);
  const std::size_t before = usage().operations;
  call(count);
  const std::size_t operations = usage().operations - before;
  for (const DeviceWords& array : arrays) EXPECT_TRUE(same(array.read(), sums_of(ranks, count)));
  return static_cast<double>(operations) / ranks;
}

TEST(FakeGpu, RanksOfOneProcessNeedFewOperationsToo) {
  for (const int ranks : {2, 5, 8}) {
    EXPECT_EQ(operations_of_threads(ranks, 262'147, ranks), 1);
    EXPECT_LE(operations_of_threads(ranks, 257, 1), 2) << ranks;
    EXPECT_LE(operations_of_threads(ranks, 262'147, 1), 3) << ranks;
  }
}

constexpr std::size_t kLongMessage = 9 * kMiB / sizeof(Word) + 3;

// Rank 0 queues all sends before rank 1 receives any.
void send_many(const Comm& comm, const CudaStream& stream, std::size_t messages) {
  std::deque<DeviceWords> arrays;
  for (std::size_t index = 0; index < messages; ++index)
    arrays.emplace_back(stream, words_of(comm.rank(), kLongMessage, index));
  const auto calls = comm.on(stream.queue());
  if (comm.rank() == 1) comm.barrier();
  for (const DeviceWords& array : arrays)
    comm.rank() == 0 ? calls.send(array.span(), 1) : calls.recv(array.span(), 0);
  if (comm.rank() == 0) comm.barrier();
  stream.queue().synchronize();
  for (std::size_t index = 0; index < messages; ++index)
    EXPECT_TRUE(same(arrays[index].read(), words_of(0, kLongMessage, index)));
}

TEST(FakeGpu, MessagesPinAFixedAmount) {
  for (const char* words : {"", "no_peers"}) {
    const Variable fake("FAKE_CUDA", words);
    in_processes(2, [](Comm& comm) {
      const CudaStream stream;
      send_many(comm, stream, 4);
      stream.synchronize();
      EXPECT_LE(usage().pinned_bytes, 13 * kMiB);
      EXPECT_LE(usage().device_bytes, 18 * kMiB);
    });
  }
}

// On a busy machine, the first calls may begin before the peers' memory is open.
void expect_to_leave_the_bus(const Comm& comm, const std::function<void()>& calls) {
  std::array<std::uint64_t, 1> crossed{1};
  for (int attempt = 0; attempt < 20 && crossed[0] != 0; ++attempt) {
    const std::size_t before = usage().bus_bytes;
    calls();
    crossed[0] = usage().bus_bytes - before;
    comm.all_reduce(crossed);
  }
  EXPECT_EQ(crossed[0], 0U);
}

// All the while, a kernel waits for a receive.
TEST(FakeGpu, CallsOfOneHostStayOnTheDevices) {
  const Variable fake("FAKE_CUDA", "own_queues");
  in_processes(3, [](Comm& comm) {
    const CudaStream stream(comm.rank());
    const CudaStream waiting(comm.rank());
    const DeviceWords last(waiting, Words(1));
    comm.on(waiting.queue()).recv(last.span(), comm.rank(), 1);
    const DeviceWords own(stream, words_of(comm.rank(), kLongMessage));
    const DeviceWords got(stream, Words(3 * kLongMessage));
    expect_to_leave_the_bus(comm, [&] { comm.on(stream.queue()).all_reduce(got.span().first(1001)).wait(); });
    expect_to_leave_the_bus(comm, [&] {
      Group group;
      group.use(stream.queue());
      for (int peer = 0; peer < 3; ++peer) {
        comm.recv(got.span().subspan(peer * kLongMessage, kLongMessage), peer);
        comm.send(own.span(), peer);
      }
      group.end();
      stream.queue().synchronize();
    });
    comm.on(stream.queue()).send(own.span().first(1), comm.rank(), 1);
    const Words all = got.read();
    for (int peer = 0; peer < 3; ++peer)
      EXPECT_TRUE(std::ranges::equal(std::span(all).subspan(peer * kLongMessage, kLongMessage),
                                     words_of(peer, kLongMessage)));
  });
}

TEST(FakeGpu, MemoryIsTakenByTheFirstCallThatNeedsIt) {
  in_processes(2, [](Comm& comm) {
    const CudaStream stream;
    EXPECT_LE(usage().device_bytes, 2 * kMiB);
    EXPECT_LE(usage().pinned_bytes, 5 * kMiB);
    expect_usable_on(comm, stream, 5'000'001);
    stream.synchronize();
    EXPECT_LE(usage().device_bytes, 34 * kMiB);
    EXPECT_LE(usage().pinned_bytes, 21 * kMiB);
  });
}

// Each token goes to the next rank alone, so it comes back as it was.
void send_round(const Comm& comm, const CudaStream& stream, const moe::Exchange& exchange, std::size_t tokens,
                std::size_t hidden) {
  std::vector<float> values(tokens * hidden);
  std::iota(values.begin(), values.end(), static_cast<float>(comm.rank()));
  const DeviceArray<float> rows(stream, values);
  const DeviceArray<float> out(stream, std::vector<float>(values.size()));
  std::vector<int> ids(tokens * 8, TUTTI_MOE_NO_EXPERT);
  for (std::size_t token = 0; token < tokens; ++token) ids[token * 8] = (comm.rank() + 1) % 3 * 8;
  const moe::Batch batch = exchange.dispatch({rows.span(), ids});
  exchange.combine(batch, {batch.rows(), out.span()});
  EXPECT_TRUE(out.read() == values);
}

// Its worst case is 0.9 GiB for each rank. The ranks end right after the call in which it has grown most.
TEST(FakeGpu, AnExchangeTakesMemoryAsItsRowsCome) {
  for (const char* words : {"little_memory", "little_memory,no_peers"}) {
    const Variable fake("FAKE_CUDA", words);
    on_ranks(3, [](Comm& comm) {
      constexpr std::size_t kHidden = 4099;
      const CudaStream stream;
      const moe::Exchange exchange(comm, {.experts = 24, .top_k = 8, .hidden = kHidden, .max_tokens = 1024},
                                   &stream.queue());
      for (const std::size_t tokens : {1, 0, 150, 3, 7, 301})
        send_round(comm, stream, exchange, tokens, kHidden);
    });
  }
}

// Its blocks overlap in a way that only a copy can resolve.
void shift_in_place(const Comm& comm, const CudaStream& stream, const DeviceWords& values) {
  const std::array<std::size_t, 2> counts{1, 1};
  comm.on(stream.queue())
      .all_to_all_v(values.span().first(2), {counts}, values.span().last(2), {counts})
      .wait();
}

TEST(FakeGpu, ScratchComesFromAPoolThatKeepsIt) {
  in_processes(2, with_stream([](Comm& comm, const CudaStream& stream) {
                 const Word first = 10 * comm.rank();
                 const DeviceWords values(stream, {first + 1, first + 2, 0});
                 const std::size_t before = usage().unpooled_allocations;
                 shift_in_place(comm, stream, values);
                 EXPECT_EQ(usage().unpooled_allocations, before);
                 EXPECT_EQ(values.read(), comm.rank() == 0 ? (Words{1, 1, 11}) : (Words{11, 2, 12}));
               }));
}

// A call takes its scratch before its plan is known.
TEST(GpuPlans, HaveNoMoreSparesThanTheirScratchHolds) {
  using namespace core;
  std::vector<std::string> choices{""};
  for (const Family& family : families()) choices.emplace_back(family.name);
  for (const int ranks : {2, 3, 7, 13, 64}) {
    const Topology topology{.cluster = Cluster(ranks), .staging_bytes = kSmallStaging};
    for (const std::string& choice : choices) {
      for (const int rank : {0, 1, ranks / 2, ranks - 1}) {
        Selector selector(topology, rank, parse_preferences(choice), Reproducible::off,
                          {LogLevel::warn, rank});
        for (std::size_t index = 0; index < kMeanings.size(); ++index) {
          const auto collective = static_cast<Collective>(index);
          const std::size_t bytes = kMeanings[index].moves_data() ? kGiB : 0;
          const Choice& chosen =
              selector.select({.collective = collective, .type = TUTTI_BF16, .on_device = true}, bytes)
                  .staged;
          EXPECT_LE(std::max(chosen.plan->spares, chosen.plan_in_place->spares) * chosen.geometry.cell_bytes,
                    selector.is_steered(collective) ? topology.spare_bytes_on_devices() : 0)
              << choice << " " << kMeanings[index].name << " on rank " << rank << " of " << ranks;
        }
      }
    }
  }
}

TEST(FakeGpu, AGpuWithoutPoolsIsRefusedOnlyWhereTheyAreNeeded) {
  in_processes(2, [](Comm& comm) {
    std::optional<Variable> fake(std::in_place, "FAKE_CUDA", "no_pools");
    const CudaStream stream;
    fake.reset();
    expect_usable_on(comm, stream);
    const DeviceWords values(stream, Words(3));
    expect_error(TUTTI_UNSUPPORTED, {"memory pools"}, [&] { shift_in_place(comm, stream, values); });
    expect_usable_on(comm, stream);
  });
}

}  // namespace
}  // namespace tutti::test
