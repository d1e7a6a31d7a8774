// What EFA demands and the tcp provider does not, on a wrapper that poses as EFA.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>

#include "base/error.hpp"
#include "net/ofi/adapters.hpp"
#include "support/fabric_job.hpp"

namespace tutti::test {
namespace {

class StrictFabric : public FabricTest {
 protected:
  // The library then finds it by its soname.
  static void* load_wrapper() {
    void* const wrapper = dlopen(STRICT_FABRIC, RTLD_NOW | RTLD_LOCAL);
    EXPECT_NE(wrapper, nullptr) << dlerror();
    return wrapper;
  }

  // Tests that run at the same time must not share adapters.
  const std::string job_ = std::to_string(getpid());
  const Variable adapters_{"STRICT_FABRIC_JOB", job_};
};

TEST_F(StrictFabric, LongTransfersAvoidTheFabricOfShortMessages) {
  members_in_processes(2, [](Member& self) {
    load_wrapper();
    self.join();
    EXPECT_THAT(self.fabric->describe(), testing::HasSubstr("efa"));
    exchange(self, {1 - self.rank}, {Lane::collectives}, 3'000'017);
  });
}

TEST_F(StrictFabric, WithoutAnotherItIsRefused) {
  Child([] {
    load_wrapper();
    setenv("STRICT_FABRIC_ONLY_SHORT", "1", 1);
    EXPECT_THAT([] { open_on_loopback(0, 1, nullptr); },
                testing::ThrowsMessage<core::Error>(testing::HasSubstr("at most 8192 bytes")));
  }).expect_success();
}

TEST_F(StrictFabric, AHostUsesAllItsAdaptersEvenly) {
  using Counts = std::array<std::atomic<int>, 3>;
  void* const memory =
      mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Counts& users = *new (memory) Counts{};
  members_in_processes(7, [&](Member& self) {
    const auto adapter = reinterpret_cast<const char* (*)()>(dlsym(load_wrapper(), "strict_fabric_adapter"));
    self.join();
    ++users.at(std::string(adapter()).back() - '0');
    exchange(self, {(self.rank + 1) % 7, (self.rank + 6) % 7}, {Lane::collectives}, 100'003);
  });
  EXPECT_THAT((std::vector<int>(users.begin(), users.end())), testing::ElementsAre(3, 2, 2));
  munmap(memory, sizeof(Counts));
}

TEST_F(StrictFabric, AnEntryWithoutAnAddressIsPassedOver) {
  Child([] {
    load_wrapper();
    setenv("STRICT_FABRIC_AS_NEW_TCP", "1", 1);
    for (const char* ip : {"127.0.0.1", ""})
      EXPECT_THAT(core::ofi::open_transport({0, 1, ip, kFabricKey, nullptr, nullptr})->describe(),
                  testing::EndsWith("on lo"));
  }).expect_success();
}

TEST_F(StrictFabric, ARankMayFork) {
  Child([] {
    load_wrapper();
    const auto fabric = open_on_loopback(0, 1, nullptr);
    Child([] {}).expect_success();
  }).expect_success();
}

TEST_F(StrictFabric, EndpointsTakeNearAdaptersAndFillGaps) {
  const std::vector<core::ofi::Adapter> adapters{
      {job_ + "a", 0}, {job_ + "b", 1}, {job_ + "c", 0}, {job_ + "d", 1}};
  std::deque<core::ofi::AdapterClaim> claims;
  const auto claim = [&](int node) { return claims.emplace_back(claim_adapter(adapters, node)).index; };
  // As a launcher that maps ranks by socket would start them.
  EXPECT_EQ((std::vector{claim(0), claim(1), claim(0), claim(1), claim(1)}),
            (std::vector<std::size_t>{0, 1, 2, 3, 1}));
  claims[2] = {};
  EXPECT_EQ((std::vector{claim(-1), claim(5), claim(5)}), (std::vector<std::size_t>{2, 0, 2}));
}

}  // namespace
}  // namespace tutti::test
