// Layouts, transports and algorithm families, against one reference.
#include <csignal>
#include <thread>

#include "algorithms/families.hpp"
#include "support/conformance.hpp"
#include "support/elements.hpp"
#include "support/process_state.hpp"
#include "support/reference_bits.hpp"

namespace tutti::test {
namespace {

void on_hosts(const char* layout, const Body& body, const Options& options = {}) {
  SCOPED_TRACE(std::string(layout) + " " + options.transport + " " + options.algorithm);
  const Variable hosts("TEST_HOSTS", layout);
  on_ranks(core::Cluster::parse(layout).ranks(), body, options);
}

std::vector<std::string> transports() {
  if (TUTTI_WITH_LIBFABRIC == 0 || kSanitized) return {"auto", "tcp"};
  return {"auto", "tcp", "fabric", "shm+fabric"};
}

void expect_conformance(Comm& comm) {
  int root = 0;
  for (const std::size_t count : {0, 1, 29, 4099, 150'001 / comm.size()})
    for (const bool in_place : {false, comm.rank() % 3 != 1})
      expect_collectives(comm, count, in_place, ++root % comm.size());
}

void expect_same_bits(Comm& comm) {
  for (const std::size_t count : {1, 1001}) {
    expect_reference_bits(comm, TUTTI_F32, TUTTI_SUM, count);
    for (const tutti_type type : {TUTTI_BF16, TUTTI_I8, TUTTI_U64})
      expect_reference_bits(comm, type, TUTTI_AVG, count);
  }
}

class EveryLayout : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Hosts, EveryLayout, testing::Values("2x2", "3+1", "2+3+3", "5x1", "2+1/2+2"));

TEST_P(EveryLayout, GivesTheSameResultsAndBitsOnEveryTransport) {
  for (const std::string& transport : transports()) {
    on_hosts(GetParam(),
             [](Comm& comm) {
               const core::Cluster cluster = cluster_for(comm.size());
               EXPECT_EQ(comm.local_rank(), cluster.local_rank(comm.rank()));
               EXPECT_EQ(comm.local_size(), std::ssize(cluster.host_mates(comm.rank())));
               expect_conformance(comm);
               expect_same_bits(comm);
             },
             {.staging_bytes = kSmallStaging, .transport = transport});
  }
}

class EveryFamily : public testing::TestWithParam<core::Family> {};
INSTANTIATE_TEST_SUITE_P(Hosts, EveryFamily,
                         testing::ValuesIn(core::families().begin(), core::families().end()),
                         [](const auto& instance) { return std::string(instance.param.name); });

TEST_P(EveryFamily, RunsAtEveryLevel) {
  const std::string name(GetParam().name);
  on_hosts("5", expect_conformance, {.staging_bytes = kSmallStaging, .algorithm = name});
  on_hosts("6", expect_conformance, {.staging_bytes = kSmallStaging, .algorithm = name, .transport = "tcp"});
  on_hosts("2+3+1", expect_conformance,
           {.staging_bytes = kSmallStaging, .algorithm = name + "+" + name + "/pipelined"});
  on_hosts("2+1/1/2", expect_conformance,
           {.staging_bytes = kSmallStaging, .algorithm = "auto+" + name + "+" + name});
}

TEST_P(EveryFamily, YieldsToAnInsistenceOnTheSameBits) {
  const Variable insist("TUTTI_REPRODUCIBLE", "1");
  on_hosts("2+1+3", expect_same_bits, {.algorithm = "auto+" + std::string(GetParam().name)});
}

TEST(Hosts, KeepTheBitsOfLongMessages) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  on_hosts("2+1+2", [](Comm& comm) { expect_reference_bits(comm, TUTTI_F16, TUTTI_SUM, 90'001); });
}

TEST(Hosts, MayTakeTurnsInTheRankOrder) {
  const Id id = create_id();
  in_children(5, [&](int rank) {
    const Comm comm(id, rank, 5, {.host = rank % 2 == 0 ? "even" : "odd"});
    EXPECT_EQ(comm.local_rank(), rank / 2);
    EXPECT_EQ(comm.local_size(), 3 - rank % 2);
    expect_collectives(comm, 3001, false, 3);
    // (1 + 1e8 - 1e8) + (1 + 1): in rank order, or with the odd host's ones apart, more of them would be
    // lost.
    std::array sum{std::array{1.0F, 1.0F, 1e8F, 1.0F, -1e8F}[rank]};
    comm.all_reduce(sum);
    EXPECT_EQ(sum[0], 2);
  });
}

TEST(Hosts, ConnectOnlyWhereAnAlgorithmNeedsIt) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  const int before = open_sockets();
  const Variable hosts("TEST_HOSTS", "1");
  in_processes(64, [&](Comm& comm) {
    expect_usable(comm);
    const std::vector<std::size_t> counts(comm.size(), 1);
    Words all(counts.size());
    const Words own = words_of(comm.rank(), 1);
    comm.all_gather_v(own, all, {counts});
    EXPECT_EQ(all.back(), word_of(comm.size() - 1, 0));
    const int next = (comm.rank() + 1) % comm.size();
    const int previous = (comm.rank() + comm.size() - 1) % comm.size();
    std::vector<std::size_t> sends(counts.size());
    std::vector<std::size_t> expects(counts.size());
    sends[next] = expects[previous] = 1;
    comm.all_to_all_v(own, {sends}, all, {expects});
    EXPECT_EQ(all.front(), word_of(previous, 0));
    // Eleven for news, at most as many for the plans, a listener and a lifeline.
    EXPECT_LE(open_sockets() - before, 24);
    comm.barrier();
  });
}

TEST(Hosts, SayLittleWhileTheyWait) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  const Variable hosts("TEST_HOSTS", "1");
  in_processes(48, [](Comm& comm) {
    // So that each has a full record to tell.
    for (int call = 0; call < 70; ++call) expect_usable(comm);
    const std::size_t before = bytes_sent();
    const auto start = Clock::now();
    if (comm.rank() == 5) std::this_thread::sleep_for(1500ms);
    comm.barrier();
    EXPECT_LT(bytes_sent() - before, 100'000 * (1 + (Clock::now() - start) / 1s));
    comm.barrier();
  });
}

TEST(Hosts, NameAMismatchThatARootHasLeftFarBehind) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  const Variable hosts("TEST_HOSTS", "34");
  const Shared<std::atomic<int>> failed;
  in_processes(67, [&](Comm& comm) {
    Word word = 0;
    tutti_status status = TUTTI_OK;
    for (int call = 1; call < 100 && status == TUTTI_OK; ++call)
      status = tutti_broadcast(comm.get(), &word, &word, 1,
                               comm.rank() >= 34 && call == 3 ? TUTTI_F32 : TUTTI_U32, 0);
    if (comm.rank() < 34) {
      EXPECT_TRUE(eventually([&] { return *failed == 33; }));
      return;
    }
    expect_status(status, TUTTI_MISMATCH, {"disagree about call #3", "f32", "u32"});
    ++*failed;
  });
}

TEST(Hosts, NameAMismatchWithARootThatAnswersLateOrNever) {
  const Variable hosts("TEST_HOSTS", "1+1");
  for (const bool answers : {true, false}) {
    const Shared<std::atomic<pid_t>> root;
    const Shared<std::atomic<bool>> failed;
    in_processes(2, [&](Comm& comm) {
      Word word = 0;
      const auto broadcast = [&](tutti_type type) {
        return tutti_broadcast(comm.get(), &word, &word, 1, type, 0);
      };
      check(broadcast(TUTTI_U32));
      comm.barrier();
      if (comm.rank() == 0) {
        check(broadcast(TUTTI_U32));
        *root = getpid();
        EXPECT_TRUE(eventually([&] { return failed->load(); }));
        return;
      }
      ASSERT_TRUE(eventually([&] { return *root != 0; }));
      kill(*root, SIGSTOP);
      std::this_thread::sleep_for(50ms);
      const std::jthread waker([&] {
        eventually([&] { return failed->load(); }, answers ? 1s : 20s);
        kill(*root, SIGCONT);
      });
      if (!answers) check(tutti_comm_set_timeout(comm.get(), 0.2));
      expect_status(broadcast(TUTTI_F32), TUTTI_MISMATCH,
                    {"disagree about call #3", "f32", answers ? "u32" : "does not say what it called"});
      *failed = true;
    });
  }
}

TEST(Hosts, SurviveEveryoneCallingEveryoneAtOnce) {
  for (int attempt = 0; attempt < 5; ++attempt)
    on_hosts("9", [](Comm& comm) { expect_collectives(comm, 3); }, {.algorithm = "mesh", .transport = "tcp"});
}

// The sender leaves with a message unread, which would make its kernel drop all that it has not yet sent.
TEST(Hosts, DeliverWhatWasSentBeforeLeaving) {
  if (kSanitized) GTEST_SKIP() << "the leak checker cannot run in a forked child";
  const Variable hosts("TEST_HOSTS", "1+1");
  for (const bool destroys : {false, true}) {
    in_processes(2, [&](Comm& comm) {
      Words data(7500);
      const Words unread{1};
      if (comm.rank() == 0) {
        comm.send(unread, 1, 1);
        comm.barrier();
        for (int index = 0; index < 20; ++index) comm.send(data = words_of(index, data.size()), 1);
        std::this_thread::sleep_for(100ms);
        if (destroys) comm.destroy();
        std::exit(0);
      }
      comm.recv(std::span(data).first(1), 0, 1);
      comm.barrier();
      std::this_thread::sleep_for(50ms);
      comm.send(unread, 0);
      std::this_thread::sleep_for(500ms);
      for (int index = 0; index < 20; ++index) {
        comm.recv(data, 0);
        EXPECT_TRUE(same(data, words_of(index, data.size())));
      }
    });
  }
}

TEST(Hosts, ReportAtDestroyThatAllWereTheRoot) {
  on_hosts("1+1", [](Comm& comm) {
    expect_error(TUTTI_MISMATCH, {"root 0", "root 1"}, [&] {
      comm.barrier();
      std::array value{1};
      comm.broadcast(value, comm.rank());
      std::this_thread::sleep_for(200ms);
      comm.destroy();
    });
  });
}

TEST(Hosts, NameAFrozenRankBehindTheOneThatAMessageAwaits) {
  const Variable hosts("TEST_HOSTS", "1");
  const Variable patience("TUTTI_CONNECT_TIMEOUT", "60");
  in_processes(
      3,
      [](Comm& comm) {
        if (comm.rank() == 2) kill(getpid(), SIGSTOP);
        std::array value{1};
        expect_error(TUTTI_TIMEOUT, {": rank 2 (pid", "frozen"}, [&] { comm.recv(value, comm.rank() + 1); });
      },
      {.timeout_seconds = 0.2}, {2});
}

TEST(Hosts, WorkUnderEveryWaitPolicy) {
  for (const char* policy : {"awake", "sleepy"}) {
    const Variable wait("TUTTI_WAIT", policy);
    on_hosts("2+1", [](Comm& comm) {
      const Stream stream;
      std::array value{comm.rank()};
      if (comm.rank() == 0) std::this_thread::sleep_for(30ms);
      for (int call = 0; call < 2; ++call) comm.on(stream).all_reduce(value).wait();
      EXPECT_EQ(value[0], 9);
      if (comm.rank() != 2) expect_error(TUTTI_PEER_LOST, {"rank 2 (pid"}, [&] { comm.barrier(); });
    });
  }
}

}  // namespace
}  // namespace tutti::test
