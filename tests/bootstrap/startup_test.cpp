#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <numeric>
#include <thread>

#include "bootstrap/unique_id.hpp"
#include "net/local_socket.hpp"
#include "shm/fd_passing.hpp"
#include "shm/membership.hpp"
#include "support/job.hpp"
#include "support/process_state.hpp"

namespace tutti::test {
namespace {

using Variables = std::map<std::string, std::string>;

void use_only(const Variables& variables) {
  clearenv();
  setenv("TUTTI_LOG", "off", 1);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

TEST(Startup, RefusesBadIdsRanksAndOptions) {
  Id id = create_id();
  expect_error(TUTTI_INVALID_ARGUMENT, {"1 to 16384"}, [&] { Comm(id, 0, 16385); });
  expect_error(TUTTI_INVALID_ARGUMENT, {"more than 256"}, [&] { Comm::create_all(257); });
  expect_error(TUTTI_INVALID_ARGUMENT, {"1 to 16384"}, [&] { Comm::create_all(0); });
  expect_error(TUTTI_INVALID_ARGUMENT, {"must be 0 to 1"}, [&] { Comm(id, 2, 2); });
  expect_error(TUTTI_INVALID_ARGUMENT, {"staging_bytes", "1M to 1G"},
               [&] { Comm(id, 0, 1, {.staging_bytes = 5}); });
  expect_error(TUTTI_INVALID_ARGUMENT, {"timeout_seconds"}, [&] { Comm(id, 0, 1, {.timeout_seconds = -1}); });
  expect_error(TUTTI_INVALID_ARGUMENT, {"'rung'", "two_shot"},
               [&] { Comm(id, 0, 1, {.algorithm = "rung"}); });
  tutti_comm* comm = nullptr;
  const tutti_options unsized{};
  expect_status(tutti_comm_create(&comm, &id, 0, 1, &unsized), TUTTI_INVALID_ARGUMENT,
                {"TUTTI_OPTIONS_INIT"});
  id.bytes[20] ^= 1;
  expect_error(TUTTI_INVALID_ARGUMENT, {"damaged"}, [&] { Comm(id, 0, 1); });
  id.bytes[8] = 99;
  expect_error(TUTTI_UNSUPPORTED, {"wire version 99"}, [&] { Comm(id, 0, 1); });
}

TEST(Startup, MeetsUnderANameAndAToken) {
  const auto id_of = [](const std::string& name) {
    Id id;
    check(tutti_id_from_name(&id, name.c_str()));
    return id;
  };
  const std::string name = "test " + std::to_string(getpid());
  in_children(3, [&](int rank) { expect_usable(Comm(id_of(name), rank, 3)); });
  const Id plain = id_of(name);
  EXPECT_FALSE(std::ranges::equal(plain.bytes, id_of(name + "x").bytes));
  const Variable token("TUTTI_TOKEN", "another");
  EXPECT_FALSE(std::ranges::equal(plain.bytes, id_of(name).bytes));
}

TEST(Startup, TellsEveryRankOfADisagreement) {
  const auto expect_all_told = [](const char* words, const std::function<void(const Id&, int)>& join) {
    const Id id = create_id();
    in_children(2, [&](int index) { expect_error(TUTTI_MISMATCH, {words}, [&] { join(id, index); }); });
  };
  expect_all_told("with size 3", [](const Id& id, int index) { Comm(id, index, 2 + index); });
  expect_all_told("two callers joined as rank 0", [](const Id& id, int) { Comm(id, 0, 2); });
  expect_all_told("TUTTI_BUFFSIZE", [](const Id& id, int index) {
    Comm(id, index, 2, {.staging_bytes = std::size_t{1} << (20 + index)});
  });
  expect_all_told("TUTTI_ALGO", [](const Id& id, int index) {
    Comm(id, index, 2, {.algorithm = index == 0 ? "one_shot" : "two_shot"});
  });
}

TEST(Startup, NamesRanksThatNeverComeOrDieWhileOthersGather) {
  const Id id = create_id();
  expect_error(TUTTI_TIMEOUT, {"ranks 0, 2-3 of 4 did not join"},
               [&] { Comm(id, 1, 4, {.timeout_seconds = 0.1}); });
  const Child doomed([&] {
    ualarm(400'000, 0);
    Comm(id, 1, 3);
  });
  expect_error(TUTTI_PEER_LOST, {"rank 1 (pid"}, [&] { Comm(id, 0, 3); });
}

TEST(Startup, TellsALatecomerThatTheFirstRankHasDied) {
  const Id id = create_id();
  const Shared<std::atomic<bool>> is_dying;
  const Child leader([&] {
    const std::jthread killer([&] {
      std::this_thread::sleep_for(600ms);
      *is_dying = true;
      suffer(SIGKILL);
    });
    Comm(id, 0, 3);
  });
  in_children(2, [&](int index) {
    if (index == 1) eventually([&] { return is_dying->load(); });
    std::this_thread::sleep_for(300ms);
    expect_error(TUTTI_PEER_LOST, {"rank 0 (pid"}, [&] { Comm(id, 1 + index, 3, {.timeout_seconds = 3}); });
  });
}

TEST(Startup, TellsARankThatCameBeforeAnyoneNoticedTheDeathOfTheFirst) {
  const Id id = create_id();
  const auto expect_news = [&](int rank) {
    expect_error(
        TUTTI_PEER_LOST, {"rank 0 (pid"}, [&] { Comm(id, rank, 3, {.timeout_seconds = 8}); }, 8s);
  };
  const Child leader([&] { Comm(id, 0, 3); });
  std::this_thread::sleep_for(400ms);
  Child witness([&] { expect_news(1); });
  std::this_thread::sleep_for(400ms);
  kill(witness.pid(), SIGSTOP);
  kill(leader.pid(), SIGKILL);
  std::this_thread::sleep_for(100ms);
  Child latecomer([&] { expect_news(2); });
  std::this_thread::sleep_for(300ms);
  kill(witness.pid(), SIGCONT);
  witness.expect_success();
  latecomer.expect_success();
}

TEST(Startup, NamesARankThatFreezesWhileItSpeaksForItsHost) {
  const Id id = create_id();
  const Child frozen([&] {
    const std::jthread freezer([] {
      std::this_thread::sleep_for(200ms);
      suffer(SIGSTOP);
    });
    Comm(id, 0, 3, {.host = "a"});
  });
  expect_error(
      TUTTI_TIMEOUT, {"ranks 0-1 of 3 did not join"},
      [&] { Comm(id, 2, 3, {.timeout_seconds = 2, .host = "b"}); }, 2s + kPromptly);
}

void expect_timeout_if_registered_rank(const std::function<void()>& stalls,
                                       const std::vector<std::string>& words) {
  const Id id = create_id();
  const Child frozen([&] {
    const core::Settings settings = core::load_settings(nullptr);
    const core::Secret secret = core::UniqueId::from_id(id).secret_of_host(settings);
    core::Descriptor file;
    ASSERT_TRUE(eventually([&] { return static_cast<bool>(file = core::fetch_file(secret, [](int) {})); }));
    const core::Membership membership(core::Segment(file), core::describe_self(1, settings));
    stalls();
  });
  // A subgroup on one host has no meeting, and neither has this id.
  core::UniqueId local = core::UniqueId::from_id(id);
  local.meeting_place = {};
  expect_error(
      TUTTI_TIMEOUT, words, [&] { Comm(local.to_id(), 0, 2, {.timeout_seconds = 2}); }, 2s + kPromptly);
}

TEST(Startup, NamesARankThatFreezesAfterItHasRegistered) {
  expect_timeout_if_registered_rank([] { suffer(SIGSTOP); }, {"rank 1", "is frozen"});
}

TEST(Startup, DoesNotBlameTheSettingsForARankThatStallsAfterItHasRegistered) {
  expect_timeout_if_registered_rank([] { std::this_thread::sleep_for(1h); }, {"has stalled"});
}

TEST(Startup, ReusesAnIdAndLeavesNothingOpen) {
  const Id id = create_id();
  in_children(3, [&](int rank) {
    const std::ptrdiff_t before = open_descriptors();
    {
      std::vector<Comm> comms;
      for (int made = 0; made < 30; ++made) expect_usable(comms.emplace_back(id, rank, 3));
      for (const Comm& comm : comms) expect_usable(comm);
    }
    EXPECT_EQ(open_descriptors(), before);
    EXPECT_EQ(mapped_segment_bytes(), 0U);
  });
}

TEST(Startup, ReportsALackOfDescriptors) {
  if (kSanitized) GTEST_SKIP() << "UBSan needs a pipe to inspect an exception";
  in_children(1, [](int) {
    const rlimit few{30, 30};
    setrlimit(RLIMIT_NOFILE, &few);
    expect_error(TUTTI_SYSTEM_ERROR, {"ulimit -n"}, [] { Comm::create_all(100); });
  });
}

TEST(Startup, GivesStrangersNothingAndIsNotHeldUpByThem) {
  const Id id = create_id();
  Child leader([&] { expect_usable(Comm(id, 0, 2)); });
  const auto connect = [&] {
    core::Descriptor socket = core::open_local_socket(SOCK_SEQPACKET);
    while (core::connect_local(socket, core::UniqueId::from_id(id).secret.sign("name")) != 0)
      std::this_thread::sleep_for(1ms);
    return socket;
  };
  const auto receive = [](const core::Descriptor& socket) {
    std::array<char, 64> reply{};
    ssize_t received = -1;
    while ((received = recv(socket.get(), reply.data(), reply.size(), 0)) < 0 && errno == EAGAIN)
      std::this_thread::sleep_for(1ms);
    return received;
  };

  for (const std::string& message :
       {std::string(24, '\0'), std::string("GET / HTTP/1.1\r\n\r\n"), std::string(60'000, 'x')}) {
    const core::Descriptor unreached = connect();
    ASSERT_GT(receive(unreached), 0);
    send(unreached.get(), message.data(), message.size(), MSG_NOSIGNAL);
    EXPECT_LE(receive(unreached), 0);
  }
  std::vector<core::Descriptor> silent(100);
  std::ranges::generate(silent, connect);
  expect_usable(Comm(id, 1, 2, {.timeout_seconds = 5}));
  leader.expect_success();
}

TEST(Startup, HashesLikeTheSipHashPaper) {
  std::array<std::uint8_t, 15> message{};
  std::iota(message.begin(), message.end(), 0);
  EXPECT_EQ(core::keyed_hash({0x0706050403020100, 0x0f0e0d0c0b0a0908}, std::as_bytes(std::span(message))),
            0xa129ca6149be45e5U);
}

TEST(Launchers, KeepConcurrentJobsApart) {
  const std::vector<std::array<const char*, 3>> launchers{
      {"TUTTI_RANK", "TUTTI_WORLD_SIZE", "TUTTI_JOB"},
      {"RANK", "WORLD_SIZE", "MASTER_PORT"},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
      {"PMI_RANK", "PMI_SIZE", "TUTTI_TOKEN"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"}};
  for (const auto& names : launchers) {
    in_children(6, [&](int index) {
      const int job = 2 * getppid() + index / 3;
      use_only({{names[0], std::to_string(index % 3)}, {names[1], "3"}, {names[2], std::to_string(job)}});
      for (int made = 0; made < 2; ++made) {
        const Comm comm = Comm::from_env();
        std::array sum{job};
        comm.all_reduce(sum);
        EXPECT_EQ(comm.rank(), index % 3);
        EXPECT_EQ(sum[0], 3 * job);
      }
    });
  }
}

TEST(Launchers, AreNotHiddenByInheritedVariablesAndCanBeTriedAgain) {
  in_children(2, [](int rank) {
    use_only({{"TUTTI_RANK", "0"},
              {"TUTTI_WORLD_SIZE", "1"},
              {"WORLD_SIZE", "2"},
              {"SLURM_PROCID", std::to_string(rank)},
              {"SLURM_STEP_NUM_TASKS", "2"}});
    if (rank == 0)
      expect_error(TUTTI_TIMEOUT, {"rank 1 of 2"}, [] { Comm::from_env({.timeout_seconds = 0.01}); });
    else
      std::this_thread::sleep_for(kPromptly);
    EXPECT_EQ(Comm::from_env().size(), 2);
  });
}

TEST(Launchers, AreOptionalAndTheirVariablesAreChecked) {
  in_children(1, [](int) {
    use_only({});
    EXPECT_EQ(Comm::from_env().size(), 1);
    const auto expect_refused = [](tutti_status status, const char* words, const Variables& variables) {
      use_only(variables);
      expect_error(status, {words}, [] { Comm::from_env(); });
    };
    expect_refused(TUTTI_INVALID_ARGUMENT, "set RANK too", {{"WORLD_SIZE", "2"}});
    expect_refused(TUTTI_INVALID_ARGUMENT, "WORLD_SIZE is 'two'", {{"RANK", "0"}, {"WORLD_SIZE", "two"}});
    expect_refused(TUTTI_INVALID_ARGUMENT, "must be below WORLD_SIZE", {{"RANK", "2"}, {"WORLD_SIZE", "2"}});
    expect_refused(TUTTI_INVALID_ARGUMENT, "LOCAL_WORLD_SIZE is 2",
                   {{"RANK", "0"}, {"WORLD_SIZE", "4"}, {"LOCAL_WORLD_SIZE", "2"}});
    expect_refused(TUTTI_INVALID_ARGUMENT, "SLURM_STEP_NUM_NODES is 2",
                   {{"PMI_RANK", "0"}, {"PMI_SIZE", "4"}, {"SLURM_STEP_NUM_NODES", "2"}});
    expect_refused(TUTTI_INVALID_ARGUMENT, "TUTTI_TIMEOUT is 'nan'", {{"TUTTI_TIMEOUT", "nan"}});
    expect_refused(TUTTI_INVALID_ARGUMENT, "TUTTI_BUFFSIZE is '99999999999999G'",
                   {{"TUTTI_BUFFSIZE", "99999999999999G"}});
    expect_refused(TUTTI_INVALID_ARGUMENT, "TUTTI_LOG is 'loud'", {{"TUTTI_LOG", "loud"}});
  });
}

}  // namespace
}  // namespace tutti::test
