#include <algorithm>
#include <utility>

#include "collective/parts.hpp"
#include "collective/platform.hpp"
#include "host/event.hpp"

namespace tutti::compat {
namespace {

using Calls = std::vector<Call>;

void enqueue_on(Queue& queue, const Calls& calls) {
  const tutti::Stream& stream = queue.stream();
  for (const Call& call : calls)
    if (call.before) stream.callback(call.before);
  Group together;
  for (const Call& call : calls) require_ok(call.issue(call.target.member->comm()->get()));
  const auto request = std::make_shared<const Request>(together.end(stream));
  for (const Call& call : calls) {
    queue.depend_on(call.target.member->note_work(stream, request));
    if (call.after) stream.callback(call.after);
  }
}

// The first stream runs all calls. It starts when the others are ready, and they wait for its end.
void enqueue(Calls calls) {
  const std::shared_ptr<Stream> lead = calls.front().target.stream;
  std::vector<std::shared_ptr<Stream>> others;
  for (Call& call : calls) {
    auto stream = std::exchange(call.target.stream, nullptr);
    if (stream != lead && std::ranges::find(others, stream) == others.end())
      others.push_back(std::move(stream));
  }
  for (const auto& other : others) lead->follow(*other, false);
  lead->submit([calls = std::move(calls)](Queue& queue) { enqueue_on(queue, calls); });
  for (const auto& other : others) other->follow(*lead, true);
}

}  // namespace

bool has_real_devices() { return false; }

std::shared_ptr<Stream> stream_of(void* handle, Rank& rank) { return Stream::of(handle, rank.device()); }

bool defers_calls(const Stream& stream) { return stream.branch().capture != nullptr; }

std::function<void()> recorder_of(void* event, std::shared_ptr<Stream> stream) {
  return [event = events().find(event), stream = std::move(stream)] { event->record(*stream); };
}

void keep_for_kernels(const std::shared_ptr<void>& object) { release_when_unused(object); }

// One thread may capture a graph for each of its ranks.
void submit(std::vector<Call> calls) {
  if (calls.size() == 1) return enqueue(std::move(calls));
  std::map<const Capture*, Calls> parts;
  std::map<const Rank*, const Capture*> captures;
  for (Call& call : calls) {
    const Capture* const capture = call.target.stream->branch().capture.get();
    const bool is_split = captures.emplace(call.target.member.get(), capture).first->second != capture;
    parts[capture].push_back(std::move(call));
    if (is_split || (parts.size() > 1 && parts.contains(nullptr)))
      fail(Fault::misuse,
           "the streams of a group must all be captured or none, and those of one rank into one graph");
  }
  for (auto& [capture, part] : parts) {
    std::vector<Calls> smaller = parts_of(part);
    if (smaller.empty()) enqueue(std::move(part));
    for (Calls& each : smaller) enqueue(std::move(each));
  }
}

}  // namespace tutti::compat
