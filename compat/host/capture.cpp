#include "host/capture.hpp"

#include <algorithm>

#include "host/per_thread.hpp"

namespace tutti::compat {
namespace {

using StrictCaptures = std::vector<std::weak_ptr<Capture>>;

void replay(const Graph& graph, Queue& launching, const std::vector<std::shared_ptr<Stream>>& streams) {
  const bool serves_first = launching.device().physical == graph.devices.front().physical;
  const bool has_sides = streams.size() > 1 || !serves_first;
  const Mark start = has_sides ? launching.end() : Mark();
  std::vector<std::vector<Mark>> ends(streams.size());
  for (const Graph::Node& node : graph.nodes) {
    const bool is_side = node.branch != 0 || !serves_first;
    const Work step = [&](Queue& queue) {
      if (is_side && ends[node.branch].empty()) queue.wait(start, Outcomes::Link::implied);
      for (std::size_t other = 0; other < node.after.size(); ++other)
        if (other != node.branch && node.after[other] != 0)
          queue.wait(ends[other][node.after[other] - 1], Outcomes::Link::implied);
      node.work(queue);
      if (has_sides) ends[node.branch].push_back(queue.end());
    };
    is_side ? streams[node.branch]->submit(step) : step(launching);
  }
  for (std::size_t side = serves_first ? 1 : 0; side < ends.size(); ++side)
    if (!ends[side].empty()) launching.wait(ends[side].back());
}

}  // namespace

void Capture::begin(Stream& origin, bool relaxed) {
  if (origin.kind() == Stream::Kind::standard)
    fail(Fault::capture_forbids, "the default stream cannot be captured; create a stream");
  if (origin.branch().capture) fail(Fault::misuse, "the stream is being captured already");
  const auto capture = std::make_shared<Capture>();
  capture->members_ = {origin.weak_from_this()};
  capture->points_ = {{0}};
  capture->graph_.devices = {origin.device()};
  auto& strict_captures = of_this_thread<StrictCaptures>();
  std::erase_if(strict_captures, [](const auto& earlier) { return earlier.expired(); });
  if (!relaxed) strict_captures.push_back(capture);
  origin.set_branch({capture, 0});
}

std::shared_ptr<Graph> Capture::end(Stream& origin) {
  const auto [capture, index] = origin.branch();
  if (!capture || index != 0) fail(Fault::misuse, "no capture began on this stream");
  const std::lock_guard lock(capture->mutex_);
  for (const auto& member : capture->members_)
    if (const auto stream = member.lock()) stream->set_branch({});
  capture->require_open();
  capture->ended_ = true;
  Point& joined = capture->points_[0];
  joined.resize(capture->points_.size());
  for (std::size_t branch = 1; branch < joined.size(); ++branch)
    if (joined[branch] != capture->points_[branch][branch])
      fail(Fault::capture_unjoined,
           "a captured stream has work that the first stream does not wait for; add an event");
  return std::make_shared<Graph>(std::move(capture->graph_));
}

bool& Capture::this_thread_is_relaxed() {
  thread_local bool is_relaxed = false;
  return is_relaxed;
}

void Capture::forbid_on_this_thread(const char* action) {
  if (this_thread_is_relaxed()) return;
  for (const auto& strict : of_this_thread<StrictCaptures>()) {
    const auto capture = strict.lock();
    if (!capture) continue;
    capture->invalidate();
    fail(Fault::capture_forbids, "cannot {} during a capture; do it beforehand, or capture in relaxed mode",
         action);
  }
}

void Capture::require_open() const {
  if (invalidated_ || ended_)
    fail(Fault::capture_failed, "the capture has ended, or an earlier error has spoiled it");
}

void Capture::add(std::size_t branch, Work work) {
  const std::lock_guard lock(mutex_);
  require_open();
  graph_.nodes.push_back({branch, points_[branch], std::move(work)});
  ++points_[branch][branch];
}

Point Capture::point_of(std::size_t branch) const {
  const std::lock_guard lock(mutex_);
  require_open();
  return points_[branch];
}

void Capture::wait(Stream& stream, const Point& point) {
  const std::lock_guard lock(mutex_);
  require_open();
  Branch branch = stream.branch();
  if (stream.kind() == Stream::Kind::standard || (branch.capture && branch.capture.get() != this)) {
    invalidated_ = true;
    fail(Fault::capture_crossed,
         "neither the default stream nor one of another capture can wait for a captured event");
  }
  if (!branch.capture) {
    branch = {shared_from_this(), members_.size()};
    members_.push_back(stream.weak_from_this());
    points_.emplace_back();
    graph_.devices.push_back(stream.device());
    stream.set_branch(branch);
  }
  Point& own = points_[branch.index];
  own.resize(members_.size());
  for (std::size_t other = 0; other < point.size(); ++other) own[other] = std::max(own[other], point[other]);
}

void Capture::invalidate() {
  const std::lock_guard lock(mutex_);
  invalidated_ = true;
}

bool Capture::is_invalidated() const {
  const std::lock_guard lock(mutex_);
  return invalidated_;
}

Replayer::Replayer(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {
  for (const Device device : graph_->devices)
    streams_.push_back(Stream::create(device, Stream::Kind::independent));
}

Replayer::~Replayer() {
  for (const auto& stream : streams_) stream->retire();
}

void Replayer::launch(Stream& stream) const {
  stream.submit([graph = graph_, streams = streams_](Queue& queue) { replay(*graph, queue, streams); });
}

}  // namespace tutti::compat
