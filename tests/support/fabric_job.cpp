#include "support/fabric_job.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <cstring>
#include <random>

#include "base/text.hpp"

namespace tutti::test {
namespace {

// A prime, so that bytes displaced by a frame, a window or 4 GiB differ.
constexpr std::size_t kPeriod = 1'000'003;

// Two periods, so that any call's bytes are contiguous.
std::vector<unsigned char>& pattern() {
  static std::vector<unsigned char> bytes = [] {
    std::vector<unsigned char> made(2 * kPeriod);
    std::minstd_rand random;
    for (std::size_t index = 0; index < kPeriod; ++index) made[index] = made[kPeriod + index] = random() >> 8;
    return made;
  }();
  return bytes;
}

std::shared_ptr<SharedState> make_shared_state() {
  void* const memory =
      mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {new (memory) SharedState{}, [](SharedState* shared) { munmap(shared, sizeof(SharedState)); }};
}

void run_member(SharedState& shared, int rank, int ranks, const MemberBody& body) {
  SCOPED_TRACE("rank " + std::to_string(rank) + " of " + std::to_string(ranks));
  Member member(shared, rank, ranks);
  try {
    body(member);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "unexpected exception: " << error.what();
  }
}

void serve(const std::stop_token& stop, Transport* fabric) {
  std::mutex mutex;
  std::condition_variable_any wake;
  std::unique_lock lock(mutex);
  while (!wake.wait_for(lock, stop, 50ms, [&] { return stop.stop_requested(); })) fabric->progress();
}

}  // namespace

void FabricTest::SetUp() {
  if (TUTTI_WITH_LIBFABRIC == 0) GTEST_SKIP() << "built without libfabric";
  setenv("FI_PROVIDER", "tcp", 0);
}

std::unique_ptr<Transport> open_on_loopback(int rank, int ranks,
                                            std::function<core::TransportAddress(int)> address_of,
                                            std::uint64_t key, int node) {
  // The wrapper's further adapters have these.
  const std::vector others{*core::Address::from_literal("127.0.0.2"),
                           *core::Address::from_literal("127.0.0.3")};
  return core::ofi::open_transport(
      {rank, ranks, "127.0.0.1", key, std::move(address_of), [key](int) { return key; }, node, others});
}

void until(const std::function<bool()>& step) {
  const auto deadline = Clock::now() + 60s;
  while (!step()) {
    if (Clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::yield();
  }
}

void keep_trying(Clock::duration time, const std::function<void()>& action) {
  const auto end = Clock::now() + time;
  until([&] { return action(), Clock::now() > end; });
}

void Member::join(std::uint64_t key) {
  fabric = open_on_loopback(
      rank, ranks, [this](int peer) { return shared_.addresses[peer]; }, key);
  shared_.addresses[rank] = fabric->address();
  shared_.processes[rank] = getpid();
  service_ = std::jthread(serve, fabric.get());
  meet();
}

void Member::close() {
  stop_serving();
  fabric.reset();
}

void Member::meet() {
  const int count = ++shared_.meetings[rank];
  for (int peer = 0; peer < ranks; ++peer) until([&] { return shared_.meetings[peer] >= count; });
}

void Member::signal(int peer, int number) const {
  const pid_t process = shared_.processes[peer];
  ASSERT_EQ(kill(process, number), 0);
  until([&] {
    const std::string status = core::read_text_file("/proc/" + std::to_string(process) + "/status");
    const auto says = [&](const char* words) { return status.find(words) != std::string::npos; };
    // Its sockets stay open until its last thread has gone.
    return number == SIGSTOP ? says("stop") : says("(zombie)") && says("Threads:\t1\n");
  });
}

void members_in_processes(int ranks, const MemberBody& body, int survivors) {
  const auto shared = make_shared_state();
  std::vector<Child> children;
  children.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    children.emplace_back([&] { run_member(*shared, rank, ranks, body); });
  for (int rank = 0; rank < std::min(ranks, survivors); ++rank) children[rank].expect_success();
}

void members_in_threads(int ranks, const MemberBody& body) {
  Child([&] {
    const auto shared = make_shared_state();
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank)
      threads.emplace_back([&, rank] { run_member(*shared, rank, ranks, body); });
  }).expect_success();
}

Flow::Flow(Link& link, bool writing, int source, int target, Lane lane, std::size_t bytes)
    : link_(&link),
      writing_(writing),
      origin_(((source * SharedState::kMostRanks + target) * core::kLanes + static_cast<int>(lane)) * 7001),
      bytes_(bytes) {}

Flow Flow::to(const Member& self, int peer, std::size_t bytes, Lane lane) {
  return {self.link(peer, lane), true, self.rank, peer, lane, bytes};
}

Flow Flow::from(const Member& self, int peer, std::size_t bytes, Lane lane) {
  return {self.link(peer, lane), false, peer, self.rank, lane, bytes};
}

bool Flow::step(std::size_t limit) {
  if (moved_ == bytes_) return true;
  if (moved_ == end_) {
    begin_ = moved_;
    end_ += std::min(limit, bytes_ - moved_);
  }
  const std::size_t length = end_ - begin_;
  const std::size_t done = moved_ - begin_;
  if (!writing_ && received_.size() < length) received_.resize(length);
  unsigned char* const expected = pattern().data() + (origin_ + begin_) % kPeriod;
  unsigned char* const data = writing_ ? expected : received_.data();
  // The two ends divide their memory at different places.
  const std::size_t cut = std::max(done, length / (writing_ ? 3 : 5));
  const std::array<iovec, 3> parts{{{data + done, cut - done}, {nullptr, 0}, {data + cut, length - cut}}};
  const std::size_t moved = writing_ ? link_->write(parts) : link_->read(parts);
  if (moved > length - done || (!writing_ && std::memcmp(data + done, expected + done, moved) != 0))
    throw std::runtime_error("wrong bytes after offset " + std::to_string(moved_));
  moved_ += moved;
  return moved_ == bytes_;
}

bool Flow::uneven_step() {
  static constexpr std::array<std::size_t, 11> kSizes{1,   40,     41,           7,      4099,   16'360,
                                                      489, 16'361, kLongestCall, 70'001, 300'007};
  // The two ends go through the sizes at different rates.
  if (moved_ == end_) calls_ += writing_ ? 1 : 2;
  return step(kSizes[calls_ % kSizes.size()]);
}

void Flow::finish() {
  until([&] { return step(); });
}

void exchange(const Member& self, const std::vector<int>& peers, const std::vector<Lane>& lanes,
              std::size_t bytes) {
  std::vector<Flow> flows;
  for (const int peer : peers)
    for (const Lane lane : lanes)
      flows.insert(flows.end(), {Flow::to(self, peer, bytes, lane), Flow::from(self, peer, bytes, lane)});
  until([&] {
    bool finished = true;
    for (Flow& flow : flows) finished &= flow.uneven_step();
    return finished;
  });
  for (const int peer : peers)
    for (const Lane lane : lanes) until([&] { return self.link(peer, lane).drained(); });
}

}  // namespace tutti::test
