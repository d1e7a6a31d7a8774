// What the host writes for the kernel `run`, and what that kernel writes back. Commands come in linked pages
// of pinned memory, and the kernel may be running before they are written.
#pragma once

#include "cuda/kernels/jobs.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): the members of std::array are not device functions.
namespace tutti::core::cuda {

inline constexpr unsigned kMostBlocks = 64;
inline constexpr unsigned kMostFeeds = 16;
inline constexpr std::size_t kPageBytes = 2048;
inline constexpr std::uint64_t kStepsPerLaunch = std::uint64_t{1} << 32;

// The job follows it.
struct Command {
  enum class Kind : std::uint16_t { copy, reduce, wait, signal, barrier };

  Kind kind;
  // Of a reduction's elements.
  std::uint16_t type;
  // With the job.
  std::uint32_t bytes;
};

// For `wait`, which takes several, the word must reach the value. `signal` stores it. `barrier` has no job.
struct WordValue {
  std::uint64_t* word;
  std::uint64_t value;
};

struct alignas(kVectorBytes) Page {
  static constexpr std::size_t kHeaderBytes = 16;
  // Commands are multiples of 8 bytes, which leaves this bit free.
  static constexpr std::uint64_t kWhole = 1;

  static TUTTI_ANYWHERE std::uint64_t bytes_in(std::uint64_t extent) { return extent & ~kWhole; }
  static TUTTI_ANYWHERE bool is_whole(std::uint64_t extent) { return (extent & kWhole) != 0; }

  // How many bytes are written so far, header included, and kWhole once no more will be.
  std::uint64_t extent;
  // Of a whole page. Null on the last.
  const Page* next;
  std::byte commands[kPageBytes - kHeaderBytes];
};
static_assert(sizeof(Page) == kPageBytes && sizeof(Command) + sizeof(ReduceJob) <= sizeof(Page::commands));

enum class Verdict : std::uint8_t { go_on, give_up, trap };

struct FeedStatus {
  // The host's Verdict.
  std::uint64_t verdict;
  // For the host to read a value from the device.
  Scalar scalar;
  // How many pages all blocks have finished. A launch that gives up counts all of its own.
  std::uint64_t finished;
};

// What the blocks of a feed tell each other, on the device.
struct BlockLink {
  // The one that the first block has fetched.
  Page page;
  // By block, the latest step that it has come to.
  std::uint64_t arrivals[kMostBlocks];
};

// The pages of one feed for some blocks of one launch.
struct FeedJob {
  const Page* first;
  FeedStatus* status;
  BlockLink* link;
  // Blocks count their meetings from it. It lies beyond the steps of all earlier launches.
  std::uint64_t first_step;
  // So many pages came before `first`, and the launch ends after so many, unless the feed does earlier.
  std::uint64_t begin;
  std::uint64_t end;
  unsigned first_block;
  unsigned blocks;
};

struct RunJob {
  FeedJob feeds[kMostFeeds];
};

}  // namespace tutti::core::cuda
// NOLINTEND(*-avoid-c-arrays)
