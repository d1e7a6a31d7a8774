// The commands that some calls of one communicator give to a stream. Any thread may write them, and none
// needs CUDA for that: a thread that a kernel waits for must never block in the driver.
#pragma once

#include "cuda/command_writer.hpp"
#include "cuda/queue.hpp"
#include "progress/call.hpp"

namespace tutti::core::cuda {

// One that is dropped before its kernel has ended belongs to a call that has failed. It then ends the kernel,
// and lasts until that is done.
class Feed {
 public:
  enum class Mode : std::uint8_t {
    // One launch, made before the commands are written, runs them all.
    at_once,
    // Each flush() is a launch, so only the calling thread may flush, with the GPU's Scope. Peers have
    // launched what a wait needs before the wait itself is.
    in_parts,
    // The same, but the host does the waiting, since the stream has other calls' commands to run meanwhile.
    in_parts_without_waits,
  };

  // Takes the last kLeastPerFeed of `pages`. It ends once so many writers have left.
  static std::shared_ptr<Feed> open(const Queue& queue, const CallContext& comm, Mode mode, unsigned blocks,
                                    int writers, std::vector<Page*>& pages);
  // For up to kMostFeeds of one stream whose mode is at_once. It needs the GPU's Scope.
  static void launch(std::span<const std::shared_ptr<Feed>> feeds);
  // Whether some kernel in this process may be waiting for commands or for a peer.
  static bool is_any_running();
  ~Feed();

  Mode mode() const { return mode_; }
  Gpu& gpu() const { return *queue_.gpu; }
  // For memory that its commands use.
  void keep(std::shared_ptr<const void> resource);

  template <class Write>
  void write(Write write) {
    const std::lock_guard lock(mutex_);
    write(writer_);
  }
  void copy(void* to, const void* from, std::size_t bytes);
  // Both give a number for has_run(). The first makes one even if nothing was written since the last.
  std::uint64_t mark();
  std::uint64_t leave();
  // Returns whether the kernel has been given all that is written. Otherwise it has to catch up first.
  bool flush();
  // The same, but only once a page is full.
  bool flush_if_long();

  // Its delivery tells whether the program knows why its stream is held.
  void note_failure(const Error& error);

  std::uint64_t pages_run() const;
  bool has_run(std::uint64_t mark) const { return pages_run() >= mark; }
  Scalar& scalar() const { return status_->scalar; }

 private:
  class Cancellation;

  Feed(const Queue& queue, const CallContext& comm, Mode mode, unsigned blocks, int writers,
       std::span<Page* const> pages);
  static void drop(Feed* feed) noexcept;
  FeedJob job(const Page* first, std::uint64_t begin, std::uint64_t end) const;
  bool publish(std::size_t drafts_to_keep);
  void show_draft(std::uint64_t flags);
  Page* free_page();
  bool has_ended() const;

  const Queue queue_;
  const Mode mode_;
  const unsigned blocks_;
  // To tell whether the program has given the communicator up.
  const std::shared_ptr<const std::atomic<Presence>> presence_;
  const Seconds timeout_;
  Page* const status_page_;
  FeedStatus* const status_;
  BlockLink* link_ = nullptr;

  std::mutex mutex_;
  CommandWriter writer_;
  int writers_;
  std::optional<Error> failure_;
  std::vector<std::shared_ptr<const void>> resources_;
  // The page that is published next, and the others with their numbers, oldest first.
  Page* next_;
  std::deque<std::pair<std::uint64_t, Page*>> earlier_;
  // Of the commands on the next page.
  std::size_t shown_bytes_ = 0;
  std::uint64_t published_ = 0;
  std::uint64_t launched_ = 0;
};

}  // namespace tutti::core::cuda
