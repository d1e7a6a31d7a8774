#include "support/job.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/settings.hpp"
#include "support/process_state.hpp"

#if defined(__SANITIZE_THREAD__)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() { return "atexit_sleep_ms=0"; }
// Copies of an exception share its text, under an atomic count in libstdc++ that ThreadSanitizer cannot see.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:^std::runtime_error::~runtime_error\n";
}
#endif

namespace tutti::test {
namespace {

// Tests keep to loopback, whatever networks the machine has.
[[gnu::constructor]] void confine_tests() {
  setenv("TUTTI_SOCKET_IFNAME", "=lo", 1);
  setenv("FI_PROVIDER", "tcp", 1);
  setenv("TUTTI_LOG", "off", 0);
  // Its default buffers take longer to prepare than most tests take to run.
  setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);
}

pid_t fork_or_skip() {
#if defined(__SANITIZE_THREAD__)
  // The sanitizer has one thread of its own, and an id comes with another.
  if (running_threads() > 2) {
    [] { GTEST_SKIP() << "ThreadSanitizer cannot follow a fork of several threads"; }();
    throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, "skipped"});
  }
#endif
  return std::fflush(nullptr) == 0 ? fork() : -1;
}

void run_guarded(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "unexpected exception: " << error.what();
  }
}

void run_rank(const Id& id, int rank, int ranks, const Body& body, Options options) {
  SCOPED_TRACE("rank " + std::to_string(rank) + " of " + std::to_string(ranks));
  if (const core::Cluster cluster = cluster_for(ranks); cluster.hosts().size() > 1) {
    options.host = "host" + std::to_string(cluster.host_of(rank));
    options.pod = "pod" + std::to_string(cluster.pod_of(rank));
  }
  run_guarded([&] {
    Comm comm(id, rank, ranks, options);
    body(comm);
  });
}

}  // namespace

Child::Child(const std::function<void()>& body) : pid_(fork_or_skip()) {
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  run_guarded(body);
  _exit(std::fflush(nullptr) != 0 || testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::expect_success() {
  int status = -1;
  waitpid(std::exchange(pid_, 0), &status, 0);
  EXPECT_EQ(status, 0) << "a child process failed";
}

core::Cluster cluster_for(int ranks) {
  if (core::environment("TEST_HOSTS").empty()) return core::Cluster(ranks);
  const auto pattern = core::Cluster::parse(core::environment("TEST_HOSTS"));
  std::vector<std::uint64_t> hosts(ranks);
  std::vector<std::uint64_t> pods(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    hosts[rank] = rank - rank % pattern.ranks() + pattern.host_of(rank % pattern.ranks());
    pods[rank] = pattern.pod_of(rank % pattern.ranks());
  }
  return {hosts, pods};
}

Variable::Variable(const char* name, const std::string& value)
    : name_(name), previous_(core::environment(name)) {
  setenv(name, value.c_str(), 1);
}

Variable::~Variable() { setenv(name_, previous_.c_str(), 1); }

bool eventually(const std::function<bool()>& condition, Clock::duration longest) {
  for (const auto start = Clock::now(); !condition(); std::this_thread::sleep_for(1ms))
    if (Clock::now() - start > longest) return false;
  return true;
}

void in_children(int count, const std::function<void(int)>& body) {
  std::vector<Child> children;
  children.reserve(count);
  for (int index = 0; index < count; ++index) children.emplace_back([&] { body(index); });
  for (Child& child : children) child.expect_success();
}

std::vector<Child> start_processes(int ranks, const Body& body, const Options& options) {
  const Id id = create_id();
  std::vector<Child> children;
  children.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    children.emplace_back([&] { run_rank(id, rank, ranks, body, options); });
  return children;
}

void in_processes(int ranks, const Body& body, const Options& options, const std::vector<int>& casualties) {
  std::vector<Child> children = start_processes(ranks, body, options);
  for (int rank = 0; rank < ranks; ++rank)
    if (std::ranges::find(casualties, rank) == casualties.end()) children[rank].expect_success();
}

void in_threads(int ranks, const Body& body, const Options& options) {
  const Id id = create_id();
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    threads.emplace_back([&, rank] { run_rank(id, rank, ranks, body, options); });
}

void on_ranks(int ranks, const Body& body, const Options& options) {
#if defined(__SANITIZE_THREAD__) || defined(EMULATED)
  in_threads(ranks, body, options);
#else
  in_processes(ranks, body, options);
#endif
}

void expect_error(tutti_status status, const std::vector<std::string>& words,
                  const std::function<void()>& action, Clock::duration within) {
  const auto start = Clock::now();
  try {
    action();
    ADD_FAILURE() << "no error where one was due: " << testing::PrintToString(words);
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    for (const std::string& word : words) EXPECT_THAT(error.what(), testing::HasSubstr(word));
    EXPECT_LT(Clock::now() - start, within) << error.what();
  }
}

void expect_status(tutti_status found, tutti_status status, const std::vector<std::string>& words) {
  expect_error(status, words, [&] { check(found); });
}

void suffer(int signal) { kill(getpid(), signal); }

void suffer_soon(int signal) {
  std::thread([signal] {
    std::this_thread::sleep_for(50ms);
    suffer(signal);
  }).detach();
}

void expect_usable(const Calls<false>& comm) {
  std::array values{comm.rank(), 1};
  comm.all_reduce(values);
  EXPECT_THAT(values, testing::ElementsAre(comm.size() * (comm.size() - 1) / 2, comm.size()));
}

}  // namespace tutti::test
