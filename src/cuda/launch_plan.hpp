// Gives the calls of a group their feeds and blocks, and launches them.
//
// On each stream, the collectives of one communicator share a feed, and so do its messages. One kernel runs
// all feeds of a stream side by side.
#pragma once

#include <map>

#include "cuda/stream_call.hpp"

namespace tutti::core::cuda {

class LaunchPlan {
 public:
  LaunchPlan() = default;
  LaunchPlan(const LaunchPlan&) = delete;
  LaunchPlan& operator=(const LaunchPlan&) = delete;
  ~LaunchPlan();

  void add(StreamCall& call, const Queue& queue);
  // Does nothing and returns false while earlier calls hold too many pages.
  bool launch();

 private:
  struct FeedPlan {
    Queue queue;
    std::vector<StreamCall*> calls{};
    std::size_t bytes = 0;
  };
  // By communicator, and by whether they are messages.
  using StreamPlan = std::map<std::pair<Communicator*, bool>, FeedPlan>;
  struct GpuPlan {
    std::map<StreamHandle, StreamPlan> streams;
    std::size_t feeds = 0;
    std::vector<Page*> pages;
  };

  bool take_pages();
  Feed::Mode mode() const;
  static bool can_run_at_once(const GpuPlan& plan);
  static void launch(Gpu& gpu, GpuPlan& plan, Feed::Mode mode);

  std::map<Gpu*, GpuPlan> gpus_;
  const StreamCall* first_ = nullptr;
  // They are not all collectives of the ranks of one communicator.
  bool is_mixed_ = false;
};

}  // namespace tutti::core::cuda
