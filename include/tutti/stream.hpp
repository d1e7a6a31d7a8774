#ifndef TUTTI_STREAM_HPP
#define TUTTI_STREAM_HPP

#include <tutti/cuda.h>
#include <tutti/tutti.h>

#include <chrono>
#include <memory>
#include <tutti/error.hpp>
#include <utility>

namespace tutti {

// Dropping a request does not stop its call.
class Request {
 public:
  explicit Request(tutti_request* request) : handle_(request) {}

  void wait() const { check(tutti_request_wait(get())); }
  // Says whether the call is done.
  bool wait_for(std::chrono::duration<double> longest) const {
    int done = 0;
    check(tutti_request_wait_for(get(), longest.count(), &done));
    return done != 0;
  }
  bool test() const {
    int done = 0;
    check(tutti_request_test(get(), &done));
    return done != 0;
  }
  tutti_request* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_request, tutti_request_destroy> handle_;
};

class Event {
 public:
  Event() : handle_(detail::create(tutti_event_create)) {}

  void wait() const { check(tutti_event_wait(get())); }
  bool test() const {
    int done = 0;
    check(tutti_event_test(get(), &done));
    return done != 0;
  }
  tutti_event* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_event, tutti_event_destroy> handle_;
};

// The destructor waits for the enqueued work.
class Stream {
 public:
  Stream() : Stream(detail::create(tutti_stream_create)) {}
  // Takes ownership.
  explicit Stream(tutti_stream* stream) : handle_(stream) {}
  static Stream unordered() { return Stream(detail::create(tutti_stream_create_unordered)); }
  // Stands for a cudaStream_t, which must outlive it.
  static Stream cuda(int device, void* cuda_stream) {
    tutti_stream* stream = nullptr;
    check(tutti_stream_create_cuda(&stream, device, cuda_stream));
    return Stream(stream);
  }

  void hold_on_failure() const { check(tutti_stream_hold_on_failure(get())); }

  void synchronize() const { check(tutti_stream_synchronize(get())); }
  bool test() const {
    int done = 0;
    check(tutti_stream_test(get(), &done));
    return done != 0;
  }
  void record(const Event& event) const { check(tutti_event_record(event.get(), get())); }
  void wait(const Event& event) const { check(tutti_stream_wait_event(get(), event.get())); }

  // An exception from `function` becomes the error of the next synchronize.
  template <class Function>
  void callback(Function function) const {
    auto owned = std::make_unique<Function>(std::move(function));
    const auto run = [](void* argument) { (*std::unique_ptr<Function>(static_cast<Function*>(argument)))(); };
    check(tutti_stream_callback(get(), run, owned.get()));
    static_cast<void>(owned.release());
  }

  tutti_stream* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_stream, tutti_stream_destroy> handle_;
};

// Records this thread's blocking calls until end(). A group that is not ended runs nothing.
class Group {
 public:
  Group() { check(tutti_group_begin()); }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    if (open_) tutti_group_cancel();
  }

  // Later calls go on this stream, which is from Stream::cuda.
  void use(const Stream& stream) const {
    check(tutti_group_use_stream(stream.get()));
  }  // NOLINT(*-to-static)

  void end() {
    open_ = false;
    check(tutti_group_end());
  }

  Request end(const Stream& stream) {
    tutti_request* request = nullptr;
    check(tutti_group_end_async(stream.get(), &request));
    open_ = false;
    return Request(request);
  }

 private:
  bool open_ = true;
};

}  // namespace tutti

#endif
