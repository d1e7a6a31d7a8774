// Long transfers over several sockets and interfaces.
#include <sys/resource.h>

#include "net/tcp/rail_chooser.hpp"
#include "support/conformance.hpp"
#include "support/namespaces.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kLongCount = 1'000'003;

void sum_long_buffer(const Comm& comm) {
  Words words = words_of(comm.rank(), kLongCount);
  comm.all_reduce(words);
  EXPECT_TRUE(same(words, sums_of(comm.size(), kLongCount)));
}

// Ranks 0 and 2 are on the near host. Rank 0 runs `check` after several long calls.
void sum_on_two_hosts(const TwoHosts& hosts, const std::function<void()>& check) {
  const Id id = create_id();
  in_children(3, [&](int rank) {
    if (rank == 1) hosts.move_to_far_host();
    const Comm comm(id, rank, 3, {.timeout_seconds = 20});
    for (int call = 0; call < 8; ++call) sum_long_buffer(comm);
    expect_collectives(*comm.split(0), 100'003);
    if (rank == 0) check();
    comm.barrier();
  });
}

class Striping : public testing::Test {
 protected:
  void SetUp() override {
    if (!may_enter_namespaces(CLONE_NEWNET)) GTEST_SKIP() << "this user may not create network namespaces";
  }
};

TEST_F(Striping, UsesEveryInterfaceThatIsAllowed) {
  if (kForksOnce) GTEST_SKIP() << "ThreadSanitizer cannot follow a fork of several threads";
  const std::vector<std::tuple<const char*, const char*, bool>> cases{{"spare", "wire,spare", true},
                                                                      {"spare", "", true},
                                                                      {"spare", "wire", false},
                                                                      {"docker", "", false},
                                                                      {"docker", "wire,docker", true}};
  for (const auto& [name, setting, is_used] : cases) {
    Child([&, link = std::string(name), allowed = setting, is_due = is_used] {
      SCOPED_TRACE(link + " with '" + allowed + "'");
      const TwoHosts hosts;
      hosts.add_link(link, "10.78.0.1/24", "10.78.0.2/24");
      setenv("TUTTI_SOCKET_IFNAME", allowed, 1);
      sum_on_two_hosts(hosts, [&] {
        EXPECT_GT(bytes_sent_on("wire0"), 30'000U);
        EXPECT_EQ(bytes_sent_on(link + "0") > 30'000, is_due);
      });
    }).expect_success();
  }
}

TEST_F(Striping, DoesWithoutAnInterfaceThatNeverAnswers) {
  if (kForksOnce) GTEST_SKIP() << "ThreadSanitizer cannot follow a fork of several threads";
  Child([] {
    const TwoHosts hosts;
    // The far host has no route back.
    hosts.add_link("spare", "10.78.0.1/24", "10.78.0.2/32");
    run_ip("neighbour add 10.78.0.2 lladdr 02:00:00:00:00:01 dev spare0");
    setenv("TUTTI_SOCKET_IFNAME", "wire,spare", 1);
    sum_on_two_hosts(hosts, [] { EXPECT_LT(bytes_sent_on("spare0"), 30'000U); });
  }).expect_success();
}

// Adds up the sockets that long calls open on a rank of two, beyond those of short ones.
void expect_rails(
    const char* setting_of_first, const char* setting_of_second, std::size_t rails,
    const std::function<void()>& prepare = [] {}) {
  const Id id = create_id();
  in_children(2, [&](int rank) {
    setenv("TUTTI_SOCKETS", rank == 0 ? setting_of_first : setting_of_second, 1);
    const Comm comm(id, rank, 2, {.timeout_seconds = 20, .host = std::to_string(rank)});
    // With calls that cross, one of two connections is still closing.
    Words word(1);
    comm.broadcast(word, 0);
    expect_usable(comm);
    const std::set<int> before = own_tcp_sockets();
    prepare();
    comm.barrier();
    for (int call = 0; call < 3; ++call) sum_long_buffer(comm);
    const auto added = [&] {
      return std::ranges::count_if(own_tcp_sockets(), [&](int socket) { return !before.contains(socket); });
    };
    EXPECT_TRUE(eventually([&] { return std::cmp_equal(added(), rails); }, 5s))
        << added() << " for " << rails;
    sum_long_buffer(comm);
    comm.barrier();
  });
}

TEST(Rails, OpenOnlyForLongCallsAndIfBothSidesStripe) {
  expect_rails("3", "2", 5);
  expect_rails("3", "1", 0);
  expect_rails("auto", "auto", 0);
}

TEST(Rails, LeaveTheLastDescriptorsAlone) {
  expect_rails("3", "3", 0, [] {
    const rlimit limit{100, 100};
    while (dup(STDERR_FILENO) < 60) {
    }
    setrlimit(RLIMIT_NOFILE, &limit);
  });
}

TEST(Rails, AreRefusedByAReceiverThatIsShortOfDescriptors) {
  const Variable sockets("TUTTI_SOCKETS", "3");
  const Variable hosts("TEST_HOSTS", "1");
  in_processes(3, [](Comm& comm) {
    Words words = words_of(comm.rank(), kLongCount);
    const auto send_to_first = [&](std::size_t count) {
      if (comm.rank() != 0) return comm.send(std::span(words).first(count), 0);
      for (const int peer : {1, 2}) comm.recv(std::span(words).first(count), peer);
      EXPECT_TRUE(same(std::span(words).first(count), words_of(2, count)));
    };
    send_to_first(1);
    comm.barrier();
    const std::set<int> before = own_tcp_sockets();
    if (const rlimit limit{100, 100}; comm.rank() == 0) {
      while (dup(STDERR_FILENO) < 60) {
      }
      setrlimit(RLIMIT_NOFILE, &limit);
    }
    comm.barrier();
    for (int call = 0; call < 5; ++call) send_to_first(kLongCount);
    EXPECT_TRUE(comm.rank() != 0 ||
                eventually([&] { return std::ranges::includes(before, own_tcp_sockets()); }, 5s));
    comm.barrier();
  });
}

TEST(Rails, DeliverWhatARankSentBeforeItLeft) {
  const Variable sockets("TUTTI_SOCKETS", "3");
  for (const char* mode : {"off", "secret"}) {
    const Variable tls("TUTTI_TLS", mode);
    const Id id = create_id();
    const Shared<std::atomic<bool>> has_left;
    in_children(2, [&](int rank) {
      std::optional<Comm> comm(std::in_place, id, rank, 2,
                               Options{.timeout_seconds = 20, .host = std::to_string(rank)});
      for (int call = 0; call < 5; ++call) sum_long_buffer(*comm);
      Words words = words_of(rank, 140'001);
      // The root cannot leave first where its sockets have too little room.
      if (rank == 1) eventually([&] { return has_left->load(); }, 1s);
      comm->broadcast(words, 0);
      EXPECT_TRUE(same(words, words_of(0, words.size())));
      comm.reset();
      *has_left = true;
    });
  }
}

// Links that drain at fixed rates, in simulated time. Returns the time for a transfer once the chooser has
// seen some, as a multiple of what the first link alone would need.
double simulate_links(const std::vector<double>& rates) {
  constexpr std::size_t kTransfer = 4 << 20;
  core::RailChooser chooser;
  std::vector<core::SendProgress> links(rates.size());
  double longest = 0;
  for (int transfer = 0; transfer < 20; ++transfer) {
    for (std::size_t rail = 0; rail < rates.size(); ++rail) chooser.report(rail, links[rail]);
    std::vector<std::size_t> dealt(rates.size());
    for (std::size_t left = kTransfer; left > 0;) {
      const auto [rail, bytes] = chooser.choose(left);
      dealt.at(rail) += bytes;
      left -= bytes;
    }
    longest = 0;
    for (std::size_t rail = 0; rail < rates.size(); ++rail) {
      const double taken = static_cast<double>(dealt[rail]) / rates[rail];
      links[rail].delivered += dealt[rail];
      links[rail].busy += core::Seconds(taken);
      longest = std::max(longest, taken);
    }
  }
  return longest / (kTransfer / rates.front());
}

TEST(Rails, ShareATransferByTheirRates) {
  EXPECT_NEAR(simulate_links({1e8, 1e8}), 1.0 / 2, 0.02);
  EXPECT_NEAR(simulate_links({1e8, 5e7, 5e7}), 1.0 / 2, 0.02);
  EXPECT_LE(simulate_links({1e9, 1e8}), 1);
  EXPECT_LE(simulate_links({1e10, 1e8}), 1);
}

}  // namespace
}  // namespace tutti::test
