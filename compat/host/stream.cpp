#include "host/stream.hpp"

#include <algorithm>
#include <map>

#include "host/capture.hpp"
#include "host/per_thread.hpp"
#include "host/polling.hpp"

namespace tutti::compat {
namespace {

constexpr std::uintptr_t kPerThreadHandle = 2;

using Streams = std::vector<std::shared_ptr<Stream>>;

struct AllStreams {
  template <class Predicate>
  Streams where(Predicate matches) {
    Streams found;
    const std::lock_guard lock(mutex);
    std::ranges::copy_if(list, std::back_inserter(found),
                         [&](const auto& stream) { return matches(*stream); });
    return found;
  }

  std::mutex mutex;
  // Also those that are retired, but busy or failed.
  Streams list;
};

AllStreams& all_streams() { return of_this_process<AllStreams>(); }

std::shared_ptr<Stream> default_stream(Device device) {
  const std::lock_guard lock(all_streams().mutex);
  Streams& list = all_streams().list;
  const auto found = std::ranges::find_if(list, [&](const auto& stream) {
    return stream->kind() == Stream::Kind::standard && stream->device().physical == device.physical;
  });
  return found != list.end() ? *found
                             : list.emplace_back(std::make_shared<Stream>(device, Stream::Kind::standard));
}

std::shared_ptr<Stream> stream_of_thread(Device device) {
  struct ByDevice : std::map<int, std::shared_ptr<Stream>> {
    ~ByDevice() {
      for (const auto& [physical, stream] : *this)
        if (stream) stream->retire();
    }
  };
  std::shared_ptr<Stream>& stream = of_this_thread<ByDevice>()[device.physical];
  if (!stream) stream = Stream::create(device, Stream::Kind::blocking);
  return stream;
}

}  // namespace

Registry<Stream>& streams() {
  static auto* const registry = new Registry<Stream>("stream");
  return *registry;
}

std::shared_ptr<Stream> Stream::create(Device device, Kind kind) {
  auto stream = std::make_shared<Stream>(device, kind);
  const std::lock_guard lock(all_streams().mutex);
  return all_streams().list.emplace_back(std::move(stream));
}

std::shared_ptr<Stream> Stream::of(void* handle, Device device) {
  const auto value = reinterpret_cast<std::uintptr_t>(handle);
  if (value > kPerThreadHandle) return streams().find(handle);
  return value == kPerThreadHandle ? stream_of_thread(device) : default_stream(device);
}

void Stream::retire() {
  if (const Branch own = branch(); own.capture) own.capture->invalidate();
  retired_.store(true, std::memory_order_release);
  drop_retired();
}

void Stream::drop_retired() {
  const std::lock_guard lock(all_streams().mutex);
  std::erase_if(all_streams().list, [](const auto& stream) {
    return stream->retired_.load(std::memory_order_acquire) && stream->queue_.is_idle() &&
           stream->unreported().state().is_success();
  });
}

Branch Stream::branch() const {
  if (!is_captured_.load(std::memory_order_acquire)) return {};
  const std::lock_guard lock(mutex_);
  return branch_;
}

void Stream::set_branch(Branch branch) {
  const std::lock_guard lock(mutex_);
  std::swap(branch_, branch);
  is_captured_.store(branch_.capture != nullptr, std::memory_order_release);
}

Streams Stream::predecessors() const {
  if (kind_ == Kind::independent) return {};
  const Kind wanted = kind_ == Kind::standard ? Kind::blocking : Kind::standard;
  Streams found = all_streams().where([&](const Stream& other) {
    return other.kind_ == wanted && other.device_.physical == device_.physical;
  });
  for (const auto& other : found) {
    if (const Branch captured = other->branch(); captured.capture) {
      captured.capture->invalidate();
      fail(Fault::capture_implied,
           "the default stream would wait for a stream that is being captured; use another");
    }
  }
  return found;
}

void Stream::add_to_capture(const Branch& branch, Work work) {
  branch.capture->add(branch.index, std::move(work));
}

void Stream::await_predecessors() {
  for (const auto& earlier : predecessors()) {
    Mark mark{.outcomes = earlier->unreported()};
    if (!earlier->queue_.is_idle()) mark = earlier->queue_.end();
    queue_.wait(mark, Outcomes::Link::implied);
  }
}

void Stream::call(std::function<void()> function) {
  submit([function = std::move(function)](Queue& queue) { queue.call(function); });
}

bool Stream::is_free() {
  if (branch().capture || !queue_.is_idle()) return false;
  return std::ranges::all_of(predecessors(), [&](const auto& earlier) {
    const Outcomes outcomes = earlier->unreported();
    if (!earlier->queue_.is_idle()) return false;
    queue_.depend_on(outcomes, Outcomes::Link::implied);
    return true;
  });
}

void Stream::follow(Stream& other, bool shares_failure) {
  const Branch own = branch();
  const Branch theirs = other.branch();
  if (own.capture != theirs.capture)
    fail(Fault::misuse, "the streams must all be in one capture, or in none");
  if (own.capture) return own.capture->wait(*this, own.capture->point_of(theirs.index));
  if (!shares_failure && other.is_free()) return;
  Mark mark;
  other.submit([&](Queue& queue) { mark = queue.end(); });
  if (!shares_failure) mark.outcomes = {};
  submit([&](Queue& queue) { queue.wait(mark); });
}

void Stream::forbid_capture(const char* action) const {
  const Branch own = branch();
  if (!own.capture) return;
  own.capture->invalidate();
  fail(Fault::capture_forbids, "cannot {} a stream that is being captured; end the capture first", action);
}

void Stream::synchronize() {
  forbid_capture("wait for");
  if (kind_ != Kind::standard) return queue_.synchronize();
  Streams awaited = predecessors();
  awaited.push_back(shared_from_this());
  visit_all(awaited, [](const auto& stream) { stream->queue_.synchronize(); });
}

bool Stream::synchronize_within(std::chrono::milliseconds longest) {
  forbid_capture("wait for");
  if (kind_ == Kind::standard) await_predecessors();
  return queue_.report_after(
      [&] { return queue_.is_idle() || Group().end(queue_.stream()).wait_for(longest); });
}

bool Stream::query() {
  forbid_capture("query");
  if (kind_ == Kind::standard && !is_free()) return answer_poll(false);
  return answer_poll(queue_.report_after([&] { return queue_.is_idle(); }));
}

void synchronize_device(Device device) {
  Stream::drop_retired();
  const auto is_there = [&](const Stream& stream) { return stream.device_.physical == device.physical; };
  visit_all(all_streams().where(is_there), [](const auto& stream) { stream->queue_.synchronize(); });
}

void release_when_unused(const std::shared_ptr<void>& memory) {
  for (const auto& busy : all_streams().where([](const Stream& stream) { return !stream.queue_.is_idle(); }))
    busy->queue_.stream().callback([memory] {});
}

}  // namespace tutti::compat
