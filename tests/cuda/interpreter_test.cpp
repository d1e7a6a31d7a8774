// How the blocks of the kernel `run` keep in step with each other and with the host.
#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <random>

#include "cuda/command_writer.hpp"
#include "simulated_grid.hpp"
#include "support/elements.hpp"

namespace tutti::test {
namespace {

using namespace core::cuda;

// Copies between shifted places, so that a block needs what others have written or read.
class RandomFeed {
 public:
  static constexpr Grid kFeedGrid{3, 5};

  explicit RandomFeed(unsigned seed)
      : random_(seed), memory_(random_elements(TUTTI_U8, 4 * kPlaceBytes, seed)) {
    for (int command = 0; command < 150; ++command) write_command();
    copy();
    for (; writer_.pages() != 0; writer_.pop_front()) drafts_.push_back(writer_.front());
    pages_.resize(drafts_.size());
  }

  SimulatedRun launch(std::uint64_t begin, std::uint64_t end) {
    first_step_ += kStepsPerLaunch;
    return {{{{&pages_[begin], &status, &link_, first_step_, begin, end, 0, kFeedGrid.blocks}}}, kFeedGrid};
  }

  // The host shows one more command, or ends one more wait.
  void advance_host() {
    if (random_() % 2 == 0) awaited_ += 1;
    if (shown_ == pages_.size()) return;
    Page& page = pages_[shown_];
    const Page& draft = drafts_[shown_];
    if (page.extent == draft.extent) {
      page.next = ++shown_ == pages_.size() ? nullptr : &pages_[shown_];
      page.extent |= Page::kWhole;
      return;
    }
    const std::size_t offset = page.extent == 0 ? 0 : page.extent - Page::kHeaderBytes;
    const std::size_t bytes = reinterpret_cast<const Command*>(&draft.commands[offset])->bytes;
    std::memcpy(&page.commands[offset], &draft.commands[offset], bytes);
    page.extent = Page::kHeaderBytes + offset + bytes;
  }

  // Returns whether it has ended.
  bool resume(SimulatedRun& run) {
    // Some blocks lag for longer than another takes to look at the verdict.
    if (random_() % 40 == 0) resting_ = random_() % 7;
    const bool has_ended = run.resume([](Page&, bool) {}, resting_) == SimulatedRun::State::ended;
    for (const auto& [signal, record] : records_)
      EXPECT_TRUE(signal > signalled || record.found == record.wanted) << "before signal " << signal;
    for (const auto& [wait, bytes] : behind_waits_)
      EXPECT_TRUE(wait <= awaited_ || bytes == Bytes(kCopyBytes)) << "behind wait " << wait;
    return has_ended;
  }

  std::size_t pages() const { return pages_.size(); }
  bool has_result() const { return memory_ == wanted_; }

  FeedStatus status{};
  std::uint64_t signalled = 0;

 private:
  static constexpr std::size_t kPlaceBytes = 2000;
  static constexpr std::size_t kCopyBytes = 1001;

  struct Record {
    Bytes wanted;
    Bytes found;
  };

  std::size_t place(std::size_t index) { return index % 4 * kPlaceBytes + random_() % 60 * kVectorBytes; }

  void copy() {
    const std::size_t index = random_() % 4;
    const std::size_t from = place(index);
    const std::size_t to = place(index + 1 + random_() % 3);
    writer_.copy({&memory_[to], &memory_[from], kCopyBytes});
    std::memcpy(&wanted_[to], &wanted_[from], kCopyBytes);
  }

  // Nothing overwrites a record, so it shows how far every block has come.
  void write_command() {
    const unsigned kind = random_() % 8;
    if (kind == 0) {
      Record& record = records_[++signals_] = {wanted_, Bytes(wanted_.size())};
      writer_.copy({record.found.data(), memory_.data(), memory_.size()});
    }
    if (kind <= 1) return writer_.signal({&signalled, signals_});
    if (kind > 3) return copy();
    writer_.wait({&awaited_, ++waits_});
    if (kind == 3)
      writer_.copy({(behind_waits_[waits_] = Bytes(kCopyBytes)).data(), memory_.data(), kCopyBytes});
  }

  std::mt19937 random_;
  Bytes memory_;
  Bytes wanted_ = memory_;
  CommandWriter writer_{kFeedGrid.blocks};
  std::uint64_t signals_ = 0;
  std::uint64_t waits_ = 0;
  std::uint64_t awaited_ = 0;
  std::map<std::uint64_t, Record> records_;
  std::map<std::uint64_t, Bytes> behind_waits_;
  std::vector<Page> drafts_;
  std::vector<Page> pages_;
  std::size_t shown_ = 0;
  BlockLink link_{};
  std::uint64_t first_step_ = 0;
  std::uint64_t resting_ = 0;
};

constexpr int kMostResumes = 10'000;

// The host goes so much faster than the kernel. Returns whether that has ended.
bool drive(RandomFeed& feed, SimulatedRun& run, unsigned host_steps, int resumes = kMostResumes) {
  for (int resume = 0; resume < resumes; ++resume) {
    for (unsigned step = 0; step < host_steps; ++step) feed.advance_host();
    if (feed.resume(run)) return true;
  }
  return false;
}

TEST(GpuKernels, BlocksRunCommandsAsIfInOrder) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    RandomFeed feed(seed);
    const std::uint64_t pages_per_launch = seed % 2 == 0 ? 1 : feed.pages();
    for (std::uint64_t begin = 0; begin < feed.pages(); begin += pages_per_launch) {
      SimulatedRun run = feed.launch(begin, begin + pages_per_launch);
      ASSERT_TRUE(drive(feed, run, 1 + seed % 3 * 20)) << seed;
    }
    EXPECT_TRUE(feed.has_result()) << seed;
    EXPECT_EQ(feed.status.finished, feed.pages()) << seed;
  }
}

TEST(GpuKernels, AllBlocksGiveUpAndLaterLaunchesDoNothing) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    RandomFeed feed(seed);
    SimulatedRun run = feed.launch(0, 1);
    ASSERT_FALSE(drive(feed, run, 1, static_cast<int>(seed / 2)));
    feed.status.verdict = static_cast<std::uint64_t>(Verdict::give_up);
    ASSERT_TRUE(drive(feed, run, 0)) << seed;
    EXPECT_EQ(feed.status.finished, 1U) << seed;

    const std::uint64_t signalled = feed.signalled;
    SimulatedRun next = feed.launch(1, feed.pages());
    ASSERT_TRUE(drive(feed, next, 100)) << seed;
    EXPECT_EQ(feed.signalled, signalled) << seed;
    EXPECT_EQ(feed.status.finished, feed.pages()) << seed;
  }
}

}  // namespace
}  // namespace tutti::test
