// What opening a fabric does to the process, and when it refuses.
#include <dlfcn.h>

#include <csignal>

#include "base/error.hpp"
#include "support/fabric_job.hpp"
#include "support/process_state.hpp"

namespace tutti::test {
namespace {

using FabricProcess = FabricTest;

std::unique_ptr<Transport> open_alone() { return open_on_loopback(0, 1, nullptr); }

void expect_refusal(const std::string& word) {
  try {
    open_alone();
    ADD_FAILURE() << "a fabric was opened";
  } catch (const core::Error& error) {
    EXPECT_EQ(error.status(), TUTTI_UNSUPPORTED);
    EXPECT_THAT(error.what(), testing::HasSubstr(word));
  }
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

std::ptrdiff_t running_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(FabricBuild, WithoutLibfabricSaysWhatToInstall) {
  if (TUTTI_WITH_LIBFABRIC != 0) GTEST_SKIP() << "built with libfabric";
  expect_refusal("libfabric-dev");
}

TEST_F(FabricProcess, AnUnknownProviderIsNamed) {
  Child([] {
    setenv("FI_PROVIDER", "pigeon", 1);
    expect_refusal("FI_PROVIDER=pigeon");
  }).expect_success();
}

TEST_F(FabricProcess, LoadingIsLateSilentAndKeepsSignalHandlers) {
  Child([] {
    ASSERT_NE(std::signal(SIGTERM, [](int) {}), SIG_ERR);
    const auto handlers = signal_handlers();
    EXPECT_EQ(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const auto fabric = open_alone();
    const std::string printed =
        testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr();
    EXPECT_EQ(printed, "");
    EXPECT_EQ(signal_handlers(), handlers);
  }).expect_success();
}

// The reader closes as soon as it has read, and its writer must still learn that all has arrived.
TEST_F(FabricProcess, OpeningAndClosingLeaksNothing) {
  members_in_processes(2, [](Member& self) {
    // By default the provider clears 4096 buffers of its own for each endpoint.
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 1);
    // And it waits 10 ms at each step of making a connection.
    setenv("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "100", 1);
    const auto cycle = [&] {
      self.join();
      (self.rank == 0 ? Flow::to(self, 1, 70'001) : Flow::from(self, 0, 70'001)).finish();
      if (self.rank == 0) until([&] { return self.link(1).drained(); });
      self.close();
      self.meet();
    };
    cycle();
    const std::ptrdiff_t descriptors = open_descriptors();
    const std::ptrdiff_t threads = running_threads();
    for (int round = 0; round < (kSanitized ? 10 : 200); ++round) cycle();
    EXPECT_EQ(open_descriptors(), descriptors);
    // A joined thread stays listed for a moment.
    until([&] { return running_threads() <= threads; });
  });
}

TEST_F(FabricProcess, MayExitWhileAThreadServesItsFabric) {
  members_in_processes(2, [](Member& self) {
    self.join();
    exchange(self, {1 - self.rank}, {Lane::collectives}, 100'003);
    self.meet();
    std::thread([&] { until([&] { return self.fabric->progress(), false; }); }).detach();
    std::exit(HasFailure() ? 1 : 0);
  });
}

TEST_F(FabricProcess, AForkedChildLeavesItsParentsFabricAloneAndOpensItsOwn) {
  members_in_processes(2, [](Member& self) {
    self.join();
    exchange(self, {1 - self.rank}, {Lane::collectives}, 100'003);
    self.meet();
    self.stop_serving();
    Child([&] {
      EXPECT_THROW(self.link(0), core::Error);
      self.fabric->progress();
      self.fabric.reset();
      SharedState shared{};
      Member alone(shared, 0, 1);
      alone.join();
      exchange(alone, {0}, {Lane::messages}, 100'003);
    }).expect_success();
    exchange(self, {1 - self.rank}, {Lane::collectives}, 100'003);
  });
}

}  // namespace
}  // namespace tutti::test
