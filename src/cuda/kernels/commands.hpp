// What the host writes for the kernel `run`, and what that kernel writes back. Commands come in linked pages
// of pinned memory, and the kernel may be running before they are written.
#pragma once

#include "cuda/kernels/jobs.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): the members of std::array are not device functions.
namespace tutti::core::cuda {

inline constexpr unsigned kMostBlocks = 64;
inline constexpr unsigned kMostFeeds = 16;
inline constexpr std::size_t kPageBytes = 2048;

// The job follows it.
struct Command {
  enum class Kind : std::uint16_t { copy, reduce, wait, signal, barrier };

  Kind kind;
  // Of a reduction's elements.
  std::uint16_t type;
  // With the job.
  std::uint32_t bytes;
};

// For `wait`, which takes several, the word must reach the value. `signal` stores it. `barrier` has no word.
struct WordValue {
  std::uint64_t* word;
  std::uint64_t value;
};

struct alignas(kVectorBytes) Page {
  static constexpr std::size_t kHeaderBytes = 16;

  // How much of the page is in use, header included. It is 0 until the rest is written.
  std::uint64_t bytes;
  // Null on the last.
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
  // By block, how many pages it has finished. One that gives up counts all pages of its launch.
  std::uint64_t finished[kMostBlocks];
};

// The pages of one feed for some blocks of one launch.
struct FeedJob {
  const Page* first;
  FeedStatus* status;
  // On the device. By block, the latest barrier that it has come to.
  std::uint64_t* arrivals;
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
