#ifndef TUTTI_STREAM_HPP
#define TUTTI_STREAM_HPP

#include <tutti/cuda.h>
#include <tutti/tutti.h>

#include <chrono>
#include <memory>
#include <tutti/error.hpp>
#include <utility>

namespace tutti {

/// @defgroup streams_cpp Streams and groups
/// `comm.on(stream)` puts a communicator's calls on a stream, and a tutti::Group runs several calls together.
/// @{

/// The handle of an asynchronous call. Destroying a request does not stop its call.
class Request {
 public:
  /// Takes ownership of a C handle.
  explicit Request(tutti_request* request) : handle_(request) {}

  /// Waits for the call, and throws its error if it failed.
  void wait() const { check(tutti_request_wait(get())); }
  /// Waits for at most `longest`, and returns whether the call is done. Throws if the call failed.
  bool wait_for(std::chrono::duration<double> longest) const {
    int done = 0;
    check(tutti_request_wait_for(get(), longest.count(), &done));
    return done != 0;
  }
  /// Returns whether the call is done, without waiting. Throws if the call failed.
  bool test() const {
    int done = 0;
    check(tutti_request_test(get(), &done));
    return done != 0;
  }
  /// Returns the C handle, which this object still owns.
  tutti_request* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_request, tutti_request_destroy> handle_;
};

/// Marks a point in a stream. Stream::record() sets the point.
class Event {
 public:
  /// Makes an event, which counts as reached until it is recorded.
  Event() : handle_(detail::create(tutti_event_create)) {}

  /// Waits until the point is reached, and throws the stream's first error since its last synchronization.
  void wait() const { check(tutti_event_wait(get())); }
  /// Returns whether the point has been reached. If it has, it throws what wait() would.
  bool test() const {
    int done = 0;
    check(tutti_event_test(get(), &done));
    return done != 0;
  }
  /// Returns the C handle, which this object still owns.
  tutti_event* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_event, tutti_event_destroy> handle_;
};

/// A queue of asynchronous calls. The destructor waits for the enqueued work.
class Stream {
 public:
  /// Makes a stream that runs its work in order. See tutti_stream_create().
  Stream() : Stream(detail::create(tutti_stream_create)) {}
  /// Takes ownership of a C handle.
  explicit Stream(tutti_stream* stream) : handle_(stream) {}
  /// Makes a stream whose calls advance together. See tutti_stream_create_unordered().
  static Stream unordered() { return Stream(detail::create(tutti_stream_create_unordered)); }
  /// Makes a stream that stands for a `cudaStream_t`, which must outlive it. See tutti_stream_create_cuda().
  static Stream cuda(int device, void* cuda_stream) {
    tutti_stream* stream = nullptr;
    check(tutti_stream_create_cuda(&stream, device, cuda_stream));
    return Stream(stream);
  }

  /// Makes a failed call block the CUDA stream. See tutti_stream_hold_on_failure().
  void hold_on_failure() const { check(tutti_stream_hold_on_failure(get())); }

  /// Waits for the enqueued work, and throws its first error since the last synchronization.
  void synchronize() const { check(tutti_stream_synchronize(get())); }
  /// Returns whether all work is done. If it is, it throws the error that synchronize() will throw too.
  bool test() const {
    int done = 0;
    check(tutti_stream_test(get(), &done));
    return done != 0;
  }
  /// Makes the event mark the current end of this stream.
  void record(const Event& event) const { check(tutti_event_record(event.get(), get())); }
  /// Makes later work on this stream wait for the point that the event marks now.
  void wait(const Event& event) const { check(tutti_stream_wait_event(get(), event.get())); }

  /// Enqueues a function, which runs on the stream's thread and must not wait for later work of this stream.
  /// If the function throws, the next synchronize() reports #TUTTI_ABORTED.
  template <class Function>
  void callback(Function function) const {
    auto owned = std::make_unique<Function>(std::move(function));
    const auto run = [](void* argument) { (*std::unique_ptr<Function>(static_cast<Function*>(argument)))(); };
    check(tutti_stream_callback(get(), run, owned.get()));
    static_cast<void>(owned.release());
  }

  /// Returns the C handle, which this object still owns.
  tutti_stream* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_stream, tutti_stream_destroy> handle_;
};

/// Records this thread's blocking calls, so that end() can run them together. See tutti_group_begin().
class Group {
 public:
  /// Opens a group on this thread.
  Group() { check(tutti_group_begin()); }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  /// Discards the recorded calls if the group was not ended.
  ~Group() {
    if (open_) tutti_group_cancel();
  }

  /// Puts the calls that are recorded from now on onto `stream`, which is from Stream::cuda().
  void use(const Stream& stream) const {
    check(tutti_group_use_stream(stream.get()));
  }  // NOLINT(*-to-static)

  /// Closes the group. The outermost group runs the calls, waits for them and throws the first error.
  void end() {
    open_ = false;
    check(tutti_group_end());
  }

  /// Closes the outermost group, and puts its calls on `stream`.
  Request end(const Stream& stream) {
    tutti_request* request = nullptr;
    check(tutti_group_end_async(stream.get(), &request));
    open_ = false;
    return Request(request);
  }

 private:
  bool open_ = true;
};

/// @}

}  // namespace tutti

#endif
