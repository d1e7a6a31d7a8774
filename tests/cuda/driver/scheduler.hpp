// Runs the work of one device's streams, on one thread.
#pragma once

#include <condition_variable>
#include <list>
#include <vector>

#include "fake.hpp"

namespace tutti::fake {

struct FakeStream {
  Device* device;
  // It keeps an order with the legacy stream.
  bool is_blocking;
  std::atomic<std::uint64_t> submitted{0};
  std::atomic<std::uint64_t> completed{0};
  std::atomic<bool> is_captured{false};
};

// A place in a stream.
struct Mark {
  bool is_reached() const { return stream == nullptr || stream->completed >= goal; }

  const FakeStream* stream = nullptr;
  std::uint64_t goal = 0;
};

class Scheduler {
 public:
  // The work begins after the stream's earlier work, and after all of `after`.
  void submit(FakeStream& stream, Work work, std::vector<Mark> after);

 private:
  struct Entry {
    FakeStream* stream;
    Work work;
    std::vector<Mark> after;
    bool has_started = false;
  };
  using Entries = std::list<Entry>;

  [[noreturn]] void serve();
  bool sweep();
  bool start(Entry& entry);
  Advance advance(Entry& entry);

  std::mutex mutex_;
  std::condition_variable news_;
  Entries arrived_;
  bool has_thread_ = false;

  // The rest belongs to the thread.
  Entries queue_;
  unsigned running_blocks_ = 0;
};

}  // namespace tutti::fake
