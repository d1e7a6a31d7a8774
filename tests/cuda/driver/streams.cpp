#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>
#include <thread>

#include "cuda/per_process.hpp"
#include "scheduler.hpp"

namespace tutti::fake {
namespace {

constexpr std::uint64_t kStreamDepth = 512;

struct FakeEvents {
  std::mutex mutex;
  std::deque<Mark> all;
};

std::atomic<int> global_captures{0};
thread_local int capture_mode = 0;

template <class Condition>
void poll_until(Condition condition) {
  for (int attempt = 0; !condition(); ++attempt)
    attempt < kYields ? std::this_thread::yield() : std::this_thread::sleep_for(nap_after(attempt));
}

// None is ever freed, so that work may refer to its stream.
class FakeStreams {
 public:
  StreamHandle create(Device& device, bool is_blocking) {
    const std::lock_guard lock(mutex_);
    return reinterpret_cast<StreamHandle>(&add(device, is_blocking));
  }

  FakeStream& find(StreamHandle handle) {
    const std::lock_guard lock(mutex_);
    if (address_of(handle) <= kStreamOfThread) {
      FakeStream*& standard =
          defaults_[{&current_device(), address_of(handle) == kStreamOfThread ? gettid() : 0}];
      return *(standard = standard != nullptr ? standard : &add(current_device(), true));
    }
    const auto found = alive_.find(handle);
    require(found != alive_.end(), Refusal::invalid_handle);
    return *found->second;
  }

  void destroy(StreamHandle handle) {
    const std::lock_guard lock(mutex_);
    require(alive_.erase(handle) != 0, Refusal::invalid_handle);
  }

  std::vector<const FakeStream*> on(const Device& device) {
    const std::lock_guard lock(mutex_);
    std::vector<const FakeStream*> found;
    for (const auto& stream : all_)
      if (stream->device == &device) found.push_back(stream.get());
    return found;
  }

  void submit(FakeStream& target, Work work, std::vector<Mark> after) {
    const std::lock_guard lock(mutex_);
    const FakeStream* const legacy = defaults_[{target.device, 0}];
    if (legacy != nullptr && target.is_blocking)
      for (const auto& other : all_)
        if (other->device == target.device && other->is_blocking &&
            (&target == legacy || other.get() == legacy))
          after.push_back({other.get(), other->submitted});
    schedulers_[target.device].submit(target, std::move(work), std::move(after));
  }

 private:
  FakeStream& add(Device& device, bool is_blocking) {
    FakeStream& stream = *all_.emplace_back(new FakeStream{&device, is_blocking});
    return *(alive_[reinterpret_cast<StreamHandle>(&stream)] = &stream);
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<FakeStream>> all_;
  std::map<StreamHandle, FakeStream*> alive_;
  // By thread, which is 0 for the legacy stream.
  std::map<std::pair<Device*, pid_t>, FakeStream*> defaults_;
  std::map<Device*, Scheduler> schedulers_;
};

FakeStream& stream_at(StreamHandle handle) { return of_this_process<FakeStreams>().find(handle); }

void drain(const FakeStream& stream) {
  poll_until([&, goal = stream.submitted.load()] { return stream.completed >= goal; });
  require(!stream.device->has_crashed, Refusal::illegal_address);
}

std::atomic_ref<std::uint64_t> word_at(const Device& device, DeviceAddress address) {
  require(address % sizeof(std::uint64_t) == 0, Refusal::illegal_address);
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(resolve(device, address, sizeof(std::uint64_t))));
}

bool is_pageable(DeviceAddress address) {
  unsigned kind = 0;
  return cuPointerGetAttribute(&kind, kKindOfMemory, address) == static_cast<Result>(Refusal::invalid_value);
}

Mark submit(StreamHandle stream, Work work, std::vector<Mark> after = {}) {
  FakeStream& target = stream_at(stream);
  require(target.device == &current_device(), Refusal::invalid_context);
  require(!target.is_captured, Refusal::capture_unsupported);
  poll_until([&] { return target.submitted < target.completed + kStreamDepth; });
  ++fake_cuda_usage()->operations;
  of_this_process<FakeStreams>().submit(target, std::move(work), std::move(after));
  return {&target, target.submitted};
}

Work no_work() {
  return {[](const Device&) { return Advance::ended; }};
}

}  // namespace

void require_no_capture() {
  require(global_captures == 0 || capture_mode == kRelaxedCapture, Refusal::capture_unsupported);
}

void synchronize(const Device& device) {
  for (const FakeStream* stream : of_this_process<FakeStreams>().on(device)) drain(*stream);
}

void enqueue(StreamHandle stream, Work work) { submit(stream, std::move(work)); }

void enqueue_whole(StreamHandle stream, std::function<void(const Device&)> work) {
  enqueue(stream, {[work = std::move(work)](const Device& device) {
            work(device);
            return Advance::ended;
          }});
}

Result cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return answer([&] {
    require(flags <= kNonBlockingStream, Refusal::invalid_value);
    *stream = of_this_process<FakeStreams>().create(current_device(), flags != kNonBlockingStream);
  });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  return answer([&] { of_this_process<FakeStreams>().destroy(stream); });
}

Result cuStreamSynchronize(StreamHandle stream) {
  return answer([&] { drain(stream_at(stream)); });
}

Result cuStreamQuery(StreamHandle stream) {
  return answer([&] {
    const FakeStream& asked = stream_at(stream);
    const std::lock_guard lock(asked.device->freeing);
    require(!asked.device->has_crashed, Refusal::illegal_address);
    require(asked.completed >= asked.submitted, Refusal::not_ready);
  });
}

Result cuEventCreate(EventHandle* event, unsigned /*flags*/) {
  return answer([&] {
    auto& events = of_this_process<FakeEvents>();
    const std::lock_guard lock(events.mutex);
    *event = reinterpret_cast<EventHandle>(&events.all.emplace_back());
  });
}

Result cuEventRecord(EventHandle event, StreamHandle stream) {
  return answer([&] { *reinterpret_cast<Mark*>(event) = submit(stream, no_work()); });
}

Result cuEventQuery(EventHandle event) {
  return reinterpret_cast<Mark*>(event)->is_reached() ? Result::success : Result::not_ready;
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned /*flags*/) {
  return answer([&] { submit(stream, no_work(), {*reinterpret_cast<Mark*>(event)}); });
}

Result cuStreamGetCtx(StreamHandle stream, Context* context) {
  return answer([&] { *context = reinterpret_cast<Context>(stream_at(stream).device); });
}

Result cuStreamBeginCapture_v2(StreamHandle stream, int mode) {
  global_captures = mode == 0 ? 1 : 0;
  return answer([&] { stream_at(stream).is_captured = true; });
}

Result cuStreamEndCapture(StreamHandle stream, CUgraph_st** graph) {
  *graph = nullptr;
  global_captures = 0;
  return answer([&] { stream_at(stream).is_captured = false; });
}

Result cuStreamIsCapturing(StreamHandle stream, int* status) {
  return answer([&] { *status = stream_at(stream).is_captured ? 1 : 0; });
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(capture_mode, *mode);
  return Result::success;
}

// With ordinary host memory on one side, the call waits for the copy.
Result cuMemcpyAsync(DeviceAddress to, DeviceAddress from, std::size_t bytes, StreamHandle stream) {
  return answer([&] {
    const bool to_pageable = is_pageable(to);
    const bool from_pageable = is_pageable(from);
    require(to - from >= bytes && from - to >= bytes, Refusal::invalid_value);
    enqueue_whole(stream, [=](const Device& device) {
      count_access(to, bytes);
      count_access(from, bytes);
      std::memcpy(to_pageable ? pointer_to(to) : resolve(device, to, bytes),
                  from_pageable ? pointer_to(from) : resolve(device, from, bytes), bytes);
    });
    if (to_pageable || from_pageable) drain(stream_at(stream));
  });
}

Result cuStreamWriteValue64_v2(StreamHandle stream, DeviceAddress address, std::uint64_t value,
                               unsigned flags) {
  return answer([&] {
    require(flags == 0, Refusal::invalid_value);
    enqueue_whole(stream, [=](const Device& device) {
      word_at(device, address).store(value, std::memory_order_release);
    });
  });
}

// As on a GPU, the comparison is of the difference's sign.
Result cuStreamWaitValue64_v2(StreamHandle stream, DeviceAddress address, std::uint64_t value,
                              unsigned flags) {
  return answer([&] {
    require(flags == kWaitUntilAtLeast, Refusal::invalid_value);
    const auto wait = [=](const Device& device) {
      const std::uint64_t word = word_at(device, address).load(std::memory_order_acquire);
      return static_cast<std::int64_t>(word - value) >= 0 ? Advance::ended : Advance::none;
    };
    enqueue(stream, {.resume = wait, .holds_queue = true});
  });
}

}  // namespace tutti::fake
