// Stream capture, and the graphs that it gives.
#pragma once

#include "host/stream.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// For each branch of a capture, how many of its nodes come before.
using Point = std::vector<std::size_t>;

struct Graph {
  struct Node {
    std::size_t branch;
    Point after;
    Work work;
  };

  std::vector<Node> nodes;
  // Of each branch.
  std::vector<Device> devices;
};

class Capture : public std::enable_shared_from_this<Capture> {
 public:
  // Unless `relaxed`, this thread may not allocate or synchronize until the end.
  static void begin(Stream& origin, bool relaxed);
  static std::shared_ptr<Graph> end(Stream& origin);
  static void forbid_on_this_thread(const char* action);
  static bool& this_thread_is_relaxed();

  std::uintptr_t id() const { return reinterpret_cast<std::uintptr_t>(id_); }
  void add(std::size_t branch, Work work);
  Point point_of(std::size_t branch) const;
  // A stream that waits for a point of the capture becomes part of it.
  void wait(Stream& stream, const Point& point);

  void invalidate();
  bool is_invalidated() const;

 private:
  void require_open() const;

  const void* const id_ = new_handle();
  mutable std::mutex mutex_;
  Graph graph_;
  std::vector<std::weak_ptr<Stream>> members_;
  std::vector<Point> points_;
  bool invalidated_ = false;
  bool ended_ = false;
};

// Branches may wait for each other's messages, so each gets a stream of its own, on its own device. The
// stream of the launch serves the first, if it is of that device.
class Replayer {
 public:
  explicit Replayer(std::shared_ptr<const Graph> graph);
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;
  ~Replayer();

  void launch(Stream& stream) const;

 private:
  std::shared_ptr<const Graph> graph_;
  std::vector<std::shared_ptr<Stream>> streams_;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
