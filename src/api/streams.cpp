#include <tutti/cuda.h>

#include "api/submission.hpp"
#include "cuda/sweeper.hpp"

using namespace tutti;
using namespace tutti::api;

namespace {

// A sweep may wait for all streams, so only the end of the last one does that.
std::atomic<int> cuda_streams{0};

std::shared_ptr<core::Task> latest_record(tutti_event* event) {
  require(event, "event");
  const std::lock_guard lock(core::process_mutex());
  return event->latest_record;
}

void create_stream(tutti_stream** stream, core::Ordering ordering) {
  tutti_stream*& handle = result(stream, "stream");
  handle = new tutti_stream{core::Stream(ordering)};
}

core::Stream& host_queue_of(tutti_stream* stream, const char* counterpart) {
  if (require(stream, "stream").device)
    core::fail(TUTTI_UNSUPPORTED, "the stream stands for a CUDA stream; use {} on that", counterpart);
  return stream->queue;
}

// `ask` says whether the work is done, or throws: its error once it is done, or else that of the wait.
template <class Ask>
void report_whether_done(int* done, const core::Task& task, Ask ask) {
  require(done, "done") = 0;
  try {
    *done = ask() ? 1 : 0;
  } catch (const core::Error& error) {
    *done = error.status() != TUTTI_INTERRUPTED && task.is_done() ? 1 : 0;
    throw;
  }
}

}  // namespace

core::cuda::Destination tutti::api::destination_of(tutti_stream& stream,
                                                   std::shared_ptr<core::cuda::GroupState> group_state) {
  if (!stream.device)
    core::fail(TUTTI_INVALID_ARGUMENT,
               "the stream is for host memory; make one with tutti_stream_create_cuda");
  stream.queue.require_own_process();
  return {*stream.device, &stream.queue,
          group_state ? std::move(group_state) : std::make_shared<core::cuda::GroupState>()};
}

tutti_status tutti_stream_create(tutti_stream** stream) {
  return guard([&] { create_stream(stream, core::Ordering::in_order); });
}

tutti_status tutti_stream_create_unordered(tutti_stream** stream) {
  return guard([&] { create_stream(stream, core::Ordering::any_order); });
}

tutti_status tutti_stream_create_cuda(tutti_stream** stream, int device, void* cuda_stream) {
  return guard([&] {
    tutti_stream*& handle = result(stream, "stream");
    const core::cuda::Queue queue{&core::cuda::Gpu::at(device),
                                  static_cast<core::cuda::StreamHandle>(cuda_stream)};
    handle = new tutti_stream{core::Stream(core::Ordering::any_order), queue};
    handle->queue.assume_waiter();
    ++cuda_streams;
  });
}

tutti_status tutti_stream_synchronize(tutti_stream* stream) {
  return guard([&] { require(stream, "stream").queue.synchronize(); });
}

tutti_status tutti_stream_test(tutti_stream* stream, int* done) {
  return guard([&] {
    require(done, "done") = 0;
    require(stream, "stream").queue.require_own_process();
    // From here on, only work that is done can throw.
    *done = 1;
    *done = stream->queue.test() ? 1 : 0;
  });
}

tutti_status tutti_stream_destroy(tutti_stream* stream) {
  return guard([&] {
    // A forked child has no thread to join, and must leave the parent's locks alone.
    if (stream == nullptr || stream->queue.inherited()) return;
    stream->queue.require_other_thread();
    const core::cuda::Sweeper sweeper(stream->device && --cuda_streams == 0);
    const std::unique_ptr<tutti_stream> owner(stream);
    stream->queue.finish();
  });
}

tutti_status tutti_stream_callback(tutti_stream* stream, void (*function)(void*), void* argument) {
  return guard([&] {
    require(function, "function");
    host_queue_of(stream, "cudaLaunchHostFunc").enqueue([=] {
      try {
        function(argument);
      } catch (...) {
        core::fail(TUTTI_ABORTED, "a callback threw an exception: {}",
                   std::string(core::current_error().what()));
      }
    });
  });
}

tutti_status tutti_stream_wait_event(tutti_stream* stream, tutti_event* event) {
  return guard([&] {
    core::Stream& queue = host_queue_of(stream, "cudaStreamWaitEvent");
    if (auto record = latest_record(event)) queue.follow(std::move(record));
  });
}

tutti_status tutti_request_wait(tutti_request* request) {
  return guard([&] { task_of(request).wait(); });
}

tutti_status tutti_request_wait_for(tutti_request* request, double seconds, int* done) {
  return guard([&] {
    core::Task& task = task_of(request);
    report_whether_done(done, task, [&] { return task.wait_for(core::Seconds(seconds)); });
  });
}

tutti_status tutti_request_test(tutti_request* request, int* done) {
  return guard([&] {
    core::Task& task = task_of(request);
    report_whether_done(done, task, [&] { return task.test(); });
  });
}

tutti_status tutti_request_destroy(tutti_request* request) {
  return guard([&] {
    // A forked child frees none of its parent's work, which the parent's threads may have been changing.
    if (request != nullptr && !task_of(request).inherited()) task_of(request).held_by_handle = nullptr;
  });
}

tutti_status tutti_event_create(tutti_event** event) {
  return guard([&] {
    tutti_event*& handle = result(event, "event");
    handle = new tutti_event;
  });
}

tutti_status tutti_event_record(tutti_event* event, tutti_stream* stream) {
  return guard([&] {
    require(event, "event");
    auto record = require(stream, "stream").queue.mark();
    const std::lock_guard lock(core::process_mutex());
    record.swap(event->latest_record);
  });
}

tutti_status tutti_event_wait(tutti_event* event) {
  return guard([&] {
    if (const auto record = latest_record(event)) record->wait();
  });
}

tutti_status tutti_event_test(tutti_event* event, int* done) {
  return guard([&] {
    const auto record = latest_record(event);
    require(done, "done") = 1;
    if (record) report_whether_done(done, *record, [&] { return record->test(); });
  });
}

tutti_status tutti_event_destroy(tutti_event* event) {
  return guard([&] {
    if (event != nullptr && !(event->latest_record && event->latest_record->inherited())) delete event;
  });
}
