// A call on a CUDA stream, from when it has a feed until the stream has run its commands. It does all that
// the same call does on the host, but gives the data to the feed. Any thread may drive it.
#pragma once

#include "cuda/delegating_operation.hpp"
#include "cuda/feed.hpp"
#include "cuda/stream_wait.hpp"

namespace tutti::core::cuda {

class StreamCall : public DelegatingOperation {
 public:
  // What the launch must know of it.
  struct Needs {
    bool is_message = false;
    std::size_t bytes = 0;
    // Device memory that it may need while it runs.
    std::size_t scratch_bytes = 0;
  };

  ~StreamCall() override;

  virtual Needs needs() const = 0;
  // Like enlist(), which comes too late: when the call moves to a thread of the library.
  virtual void take_place() noexcept = 0;
  void attach(std::shared_ptr<Feed> feed) { feed_ = std::move(feed); }

  const Feed* feed() const { return feed_.get(); }
  void lend(std::byte* scratch) { scratch_ = scratch; }
  // The stream has been given all its commands.
  bool is_queued() const { return is_queued_; }
  // The host has more to do than to see the stream pass it.
  bool has_host_work() const { return !is_queued_ || !has_finished_; }

  Progress progress() final;

 protected:
  StreamCall(std::shared_ptr<Communicator> comm, Gpu& gpu)
      : DelegatingOperation(std::move(comm)),
        gpu_(gpu),
        stream_wait_(*comm_, gpu, [this] { return describe(); }) {}

  virtual Progress advance() = 0;
  // What advance() has stopped for. Null if that is the stream.
  virtual Operation* host_part() = 0;
  // It writes no more commands. The end of advance() implies this.
  void leave_feed();

  Gpu& gpu_;
  std::shared_ptr<Feed> feed_;
  std::byte* scratch_ = nullptr;
  StreamWait stream_wait_;

 private:
  Operation* part() final;

  std::optional<std::uint64_t> last_mark_;
  std::uint64_t seen_ = 0;
  bool has_finished_ = false;
  bool is_queued_ = false;
  // The feed has no room for what is written.
  bool is_held_back_ = false;
};

}  // namespace tutti::core::cuda
