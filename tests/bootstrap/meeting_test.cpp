// Start-up across hosts, and what strangers can do to it.
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "base/error.hpp"
#include "bootstrap/rendezvous.hpp"
#include "net/tcp/connector.hpp"
#include "support/conformance.hpp"

namespace tutti::test {
namespace {

using core::Address;
using core::Descriptor;

Options on_host(int index, double timeout_seconds = 20) {
  return {.timeout_seconds = timeout_seconds, .host = "host" + std::to_string(index)};
}

// Below the ports that the kernel gives to connections.
int free_port() {
  const auto first = static_cast<std::uint16_t>(10'000 + core::random_word() % 9000);
  return core::local_address(core::listen_at({Address::loopback(AF_INET), {first, 19'500}})).port;
}

void pose_as_rank(int rank, int ranks, const std::string& meeting) {
  setenv("TUTTI_RANK", std::to_string(rank).c_str(), 1);
  setenv("TUTTI_WORLD_SIZE", std::to_string(ranks).c_str(), 1);
  setenv("TUTTI_MEETING", meeting.c_str(), 1);
}

void await(const Descriptor& socket, short events) {
  pollfd watched{socket.get(), events, 0};
  ASSERT_EQ(poll(&watched, 1, 5000), 1);
}

Descriptor call(const Address& address) {
  int error = 0;
  Descriptor socket = core::start_connecting(address, error);
  EXPECT_EQ(error, 0);
  await(socket, POLLOUT);
  return socket;
}

// Returns how many bytes came before the other side hung up.
std::size_t hear_out(const Descriptor& socket) {
  std::array<char, 256> bytes{};
  for (std::size_t total = 0;;) {
    await(socket, POLLIN);
    const ssize_t got = recv(socket.get(), bytes.data(), bytes.size(), 0);
    if (got <= 0) return total;
    total += got;
  }
}

// Leaves silent connections behind.
std::vector<Descriptor> pester(const Address& address, std::uint64_t realm) {
  for (const std::string& text : {std::string("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
                                  std::string(8, '\xff'), std::string(60'000, 'x')}) {
    const Descriptor unreached = call(address);
    send(unreached.get(), text.data(), text.size(), MSG_NOSIGNAL);
    EXPECT_EQ(hear_out(unreached), 0U);
  }
  core::TcpStream guesser(call(address));
  core::send_whole(guesser, core::Hello{.realm = realm, .topic = UINT64_MAX});
  await(guesser.socket(), POLLIN);
  core::send_whole(guesser, std::uint64_t{12'345});
  EXPECT_LE(hear_out(guesser.socket()), sizeof(core::Answer));

  std::vector<Descriptor> silent(200);
  for (Descriptor& socket : silent) socket = call(address);
  return silent;
}

TEST(Meeting, DropsStrangersWithoutDelayingPeers) {
  const Id id = create_id();
  const core::MeetingPlace meeting_place = core::UniqueId::from_id(id).meeting_place;
  const auto silent = pester(meeting_place.addresses.front(), meeting_place.realm);
  const auto start = Clock::now();
  in_children(2, [&](int rank) { expect_usable(Comm(id, rank, 2, on_host(rank))); });
  EXPECT_LT(Clock::now() - start, kPromptly);
}

TEST(Meeting, KeepsStrangersOutOfARunningJob) {
  const Id id = create_id();
  const int port = free_port();
  in_children(2, [&](int rank) {
    if (rank == 1) setenv("TUTTI_PORTS", std::to_string(port).c_str(), 1);
    const Comm comm(id, rank, 2, on_host(rank));
    const auto silent = rank == 0 ? pester(Address::loopback(AF_INET, port), 1) : std::vector<Descriptor>();
    expect_collectives(comm, 1001);
  });
}

// Empty if the caller is let in.
std::string fault_of(const core::ConnectTarget& target) {
  core::Connector connector(target);
  while (connector.advance() < core::Connector::State::admit) std::this_thread::sleep_for(1ms);
  return connector.fault();
}

TEST(Meeting, RefusesAWrongSecretAndAnotherRelease) {
  const core::UniqueId unique_id = core::UniqueId::from_id(create_id());
  const auto outcome = [&](const core::Secret& secret) {
    return fault_of({unique_id.meeting_place.addresses.front(), unique_id.meeting_place.realm,
                     unique_id.meeting_place.topic, secret});
  };
  EXPECT_EQ(outcome(unique_id.secret), "");
  EXPECT_THAT(outcome(core::Secret::random()), testing::HasSubstr("another token"));

  const Descriptor listener = core::listen_at({Address::loopback(AF_INET)});
  core::Connector connector({core::local_address(listener), 0, 0, {}});
  await(listener, POLLIN);
  core::TcpStream newer(core::accept_from(listener));
  core::send_whole(newer, core::Answer{.version = core::kWireVersion + 1});
  EXPECT_THAT(
      [&] {
        for (int tries = 0; tries < 5000; ++tries, std::this_thread::sleep_for(1ms)) connector.advance();
      },
      testing::ThrowsMessage<core::Error>(testing::HasSubstr("one Tutti release")));
}

TEST(Meeting, ClosesAndLeavesASecretThatCanBeGuessedWorthless) {
  const Address meeting = Address::loopback(AF_INET, free_port());
  const Id id = create_id();
  in_children(2, [&](int rank) {
    const Comm others(id, rank, 2);
    core::Settings settings = core::load_settings(nullptr);
    settings.host = on_host(rank).host;
    const auto unique_id = core::UniqueId::at_endpoint(meeting.describe(), "the test", settings);
    const core::RankResources resources = core::join({unique_id, rank, 2}, settings);
    others.barrier();
    const core::PeerInfo& peer = resources.membership->peer_info(1 - rank);
    EXPECT_THAT(fault_of({meeting, unique_id.meeting_place.realm, 0, unique_id.secret}),
                testing::HasSubstr("refused"));
    EXPECT_THAT(fault_of({peer.connect_address(), peer.realm, 0, unique_id.secret}),
                testing::HasSubstr("another token"));
    others.barrier();
  });
}

TEST(Meeting, TellsEveryHostOfADisagreement) {
  const auto expect_all_told = [](const std::vector<std::string>& words,
                                  const std::function<void(const Id&, int)>& join) {
    const Id id = create_id();
    // A rank that has failed stays for half a second to tell latecomers.
    in_children(3, [&](int index) {
      expect_error(
          TUTTI_MISMATCH, words, [&] { join(id, index); }, 3 * kPromptly);
    });
  };
  expect_all_told({"with size 3", "with size 4"},
                  [](const Id& id, int index) { Comm(id, index, 3 + index / 2, on_host(index)); });
  expect_all_told({"with size 3", "with size 4"},
                  [](const Id& id, int index) { Comm(id, index, 3 + index % 2, on_host(index / 2)); });
  expect_all_told({"two callers joined as rank 1"},
                  [](const Id& id, int index) { Comm(id, std::min(index, 1), 3, on_host(index)); });
  for (const auto& [variable, value] :
       std::vector<std::pair<const char*, const char*>>{{"HCCL_BUFFSIZE", "2"},
                                                        {"HCCL_ALGO", "level0:ring"},
                                                        {"TUTTI_TRANSPORT", "tcp"},
                                                        {"TUTTI_REPRODUCIBLE", "0"}}) {
    expect_all_told({variable, "on rank 2"}, [&, name = variable, text = value](const Id& id, int index) {
      if (index == 2) setenv(name, text, 1);
      Comm(id, index, 3, on_host(index));
    });
  }
}

TEST(Meeting, NamesTheRanksThatNeverCame) {
  const Id id = create_id();
  in_children(3, [&](int index) {
    expect_error(TUTTI_TIMEOUT, {"ranks 1, 3, 5 of 6 did not join"},
                 [&] { Comm(id, 2 * index, 6, on_host(index / 2, kSanitized ? 2 : 0.4)); });
  });
}

TEST(Meeting, NamesAHostThatDiesWhileOthersGather) {
  const Id id = create_id();
  const Child doomed([&] {
    ualarm(400'000, 0);
    Comm(id, 1, 3, on_host(1));
  });
  in_children(1, [&](int) {
    const auto start = Clock::now();
    EXPECT_THAT([&] { Comm(id, 0, 3, on_host(0)); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("the host of rank 1 left")));
    EXPECT_LT(Clock::now() - start, 2 * kPromptly);
  });
}

// The meeting still has the dead rank's peer info, since the rank that could withdraw it is frozen.
TEST(Meeting, LetsAWitnessTellALateHostWhoDied) {
  const auto let_settle = [] { std::this_thread::sleep_for(kSanitized ? 1s : 500ms); };
  for (const int first : {0, 1}) {
    const int late = first == 0 ? 3 : 0;
    const Id id = create_id();
    const auto expect_news = [&](int rank, int host) {
      expect_error(
          TUTTI_PEER_LOST, {"rank " + std::to_string(first + 2) + " (pid", "while the communicator was"},
          [&] { Comm(id, rank, 4, on_host(host, 8)).barrier(); }, 8s);
    };
    const Child leader([&] { Comm(id, first, 4, on_host(0)); });
    let_settle();
    Child witness([&] { expect_news(first + 1, 0); });
    const Child doomed([&] { Comm(id, first + 2, 4, on_host(0)); });
    let_settle();
    kill(leader.pid(), SIGSTOP);
    kill(witness.pid(), SIGSTOP);
    kill(doomed.pid(), SIGKILL);
    Child latecomer([&] { expect_news(late, 1); });
    let_settle();
    kill(witness.pid(), SIGCONT);
    witness.expect_success();
    latecomer.expect_success();
  }
}

TEST(Meeting, SaysWhyItCannotBeReached) {
  const std::string meeting = "127.0.0.1:" + std::to_string(free_port());
  in_children(1, [&](int) {
    pose_as_rank(1, 2, meeting);
    expect_error(TUTTI_TIMEOUT, {"rank 0 of 2", meeting, "Connection refused"},
                 [] { Comm::from_env(on_host(1, 0.1)); });
  });
  in_children(2, [&](int rank) {
    pose_as_rank(rank, 2, meeting);
    setenv("TUTTI_TOKEN", rank == 0 ? "one" : "two", 1);
    expect_error(TUTTI_TIMEOUT, {rank == 0 ? "rank 1 of 2" : "another token"},
                 [&] { Comm::from_env(on_host(rank, rank == 0 ? 0.7 : 0.4)); });
  });
  const Descriptor squatter = core::listen_at({Address::loopback(AF_INET)});
  in_children(1, [&](int) {
    pose_as_rank(0, 2, "127.0.0.1:" + std::to_string(free_port()));
    setenv("TUTTI_SOCKET_IFNAME", "nosuch", 1);
    expect_error(TUTTI_INVALID_ARGUMENT, {"TUTTI_SOCKET_IFNAME", "lo"}, [] { Comm::from_env(); });
    unsetenv("TUTTI_MEETING");
    expect_error(TUTTI_INVALID_ARGUMENT, {"TUTTI_SOCKET_IFNAME", "lo"}, [] { create_id(); });
  });
  const std::string taken = core::local_address(squatter).describe();
  in_children(1, [&](int) {
    pose_as_rank(0, 2, taken);
    expect_error(TUTTI_SYSTEM_ERROR, {taken, "in use", "TUTTI_MEETING"}, [] { Comm::from_env(on_host(0)); });
  });
}

TEST(Meeting, ServesOneCommunicatorAfterAnother) {
  const Id id = create_id();
  const int port = free_port();
  in_children(3, [&](int rank) {
    for (int made = 0; made < 10; ++made) expect_usable(Comm(id, rank, 3, on_host(rank / 2)));
    pose_as_rank(rank, 3, "localhost:" + std::to_string(port));
    for (int made = 0; made < 10; ++made) expect_usable(Comm::from_env(on_host(rank)));
    // With a meeting address, every rank can make the id itself.
    for (int made = 0; made < 10; ++made) expect_usable(Comm(create_id(), rank, 3, on_host(rank)));
  });
}

TEST(Meeting, IsNotNeededByRanksOfOneHost) {
  auto* const id =
      static_cast<Id*>(mmap(nullptr, sizeof(Id), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  in_children(1, [&](int) { *id = create_id(); });
  in_children(2, [&](int rank) {
    std::this_thread::sleep_for(rank * 100ms);
    expect_usable(Comm(*id, rank, 2));
  });
  munmap(id, sizeof(Id));
}

TEST(Meeting, KeepsJobsApartThatShareAHostAndAPort) {
  const std::string port = std::to_string(free_port());
  in_children(4, [&](int index) {
    const int job = index / 2;
    pose_as_rank(index % 2, 2, (job == 0 ? "127.0.0.1:" : "127.0.0.2:") + port);
    // Job 0's first rank and job 1's second come first.
    if (index == 1 || index == 2) std::this_thread::sleep_for(100ms);
    std::array sum{job};
    Comm::from_env({.timeout_seconds = 20}).all_reduce(sum);
    EXPECT_EQ(sum[0], 2 * job);
  });
}

TEST(Meeting, KeepsItsPortFromTheRanksAndTheirLackOfPortsFromOneHost) {
  const int port = free_port();
  in_children(2, [&](int rank) {
    const Variable meeting("TUTTI_MEETING", "127.0.0.1:" + std::to_string(port));
    const Variable ports("TUTTI_PORTS", std::to_string(port) + "-" + std::to_string(port + 50));
    std::this_thread::sleep_for((1 - rank) * 50ms);
    expect_usable(Comm(create_id(), rank, 2, on_host(rank)));
  });
  const Variable ports("TUTTI_PORTS", std::to_string(free_port()));
  const Id id = create_id();
  in_children(2, [&](int rank) {
    std::this_thread::sleep_for(rank * 100ms);
    expect_usable(Comm(id, rank, 2));
  });
}

TEST(Meeting, ReportsALackOfDescriptors) {
  if (kSanitized) GTEST_SKIP() << "UBSan needs a pipe to inspect an exception";
  const Id id = create_id();
  in_children(2, [&](int rank) {
    const Comm comm(id, rank, 2, on_host(rank));
    const rlimit few{64, 64};
    setrlimit(RLIMIT_NOFILE, &few);
    while (rank == 0 && dup(STDERR_FILENO) >= 0) {
    }
    std::this_thread::sleep_for(rank * 100ms);
    std::array value{1};
    EXPECT_THAT([&] { comm.broadcast(value, 1); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("ulimit -n")));
  });
}

TEST(Meeting, WorksOverIPv6) {
  const auto loopback = Address::loopback(AF_INET6);
  if (int error = 0;
      !core::start_connecting(loopback, error) || error == EADDRNOTAVAIL || error == ENETUNREACH)
    GTEST_SKIP() << "this machine has no IPv6 loopback";
  const int port = free_port();
  in_children(3, [&](int rank) {
    pose_as_rank(rank, 3, "[::1]:" + std::to_string(port));
    unsetenv("TUTTI_SOCKET_IFNAME");
    expect_collectives(Comm::from_env(on_host(rank / 2)), 1001);
  });
}

// A store of one key, in shared memory.
struct Shelf {
  static int set(void* context, const char* key, const void* value, std::size_t bytes) {
    auto& shelf = *static_cast<Shelf*>(context);
    if (std::string_view(key) != "job/world" || bytes > sizeof shelf.value) return 7;
    std::memcpy(shelf.value.data(), value, bytes);
    shelf.full = true;
    return 0;
  }
  static int get(void* context, const char* key, void* value, std::size_t bytes, int* found) {
    const auto& shelf = *static_cast<const Shelf*>(context);
    *found = shelf.full && std::string_view(key) == "job/world" ? 1 : 0;
    if (*found != 0) std::memcpy(value, shelf.value.data(), bytes);
    return 0;
  }

  std::atomic<bool> full;
  std::array<char, 256> value;
};

TEST(Meeting, CanGoThroughACallersStore) {
  void* const shelf = mmap(nullptr, sizeof(Shelf), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const tutti_store store{sizeof store, shelf, Shelf::set, Shelf::get};
  in_children(3, [&](int rank) {
    if (rank == 0) std::this_thread::sleep_for(50ms);
    expect_usable(Comm::from_store(store, "job/world", rank, 3, on_host(rank % 2)));
  });
  expect_error(TUTTI_SYSTEM_ERROR, {"set returned 7", "'other'"},
               [&] { Comm::from_store(store, "other", 0, 2); });
  expect_error(TUTTI_TIMEOUT, {"rank 0", "'other'"},
               [&] { Comm::from_store(store, "other", 1, 2, {.timeout_seconds = 0.05}); });
  expect_error(TUTTI_INVALID_ARGUMENT, {"TUTTI_STORE_INIT"}, [] { Comm::from_store({}, "key", 0, 2); });
  munmap(shelf, sizeof(Shelf));
}

}  // namespace
}  // namespace tutti::test
