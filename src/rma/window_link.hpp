// One-sided traffic with one distant rank. Frames take effect at the peer in the order in which they are
// added.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "net/framed_link.hpp"
#include "rma/window_table.hpp"

namespace tutti::core {

class WindowLink {
 public:
  // Memory of this rank that the peer has named. It is null if the window has ended.
  using Resolve = std::function<std::shared_ptr<std::byte>(WindowAddress, std::size_t bytes)>;

  // A point in the traffic that this rank has started.
  struct Mark {
    std::uint64_t bytes = 0;
    std::uint64_t answers = 0;
  };

  // `raised` is told whenever the peer has raised a counter.
  WindowLink(Link& link, int peer, Resolve resolve, Futex& raised)
      : frames_(link), peer_(peer), resolve_(std::move(resolve)), raised_(raised) {}

  // These only add frames. Their memory must last until a later mark is passed, or the link is abandoned.
  void write(WindowAddress to, std::span<const iovec> blocks);
  void read(WindowAddress from, std::span<std::byte> into);
  // Adds one to a counter.
  void raise(WindowAddress counter) { frames_.outgoing.push({Kind::raise, counter, 0}); }

  Mark mark() const { return {frames_.outgoing.queued_bytes(), reads_sent_}; }
  bool has_passed(Mark mark) const {
    return frames_.outgoing.moved_bytes() >= mark.bytes && reads_answered_ >= mark.answers;
  }

  void flush();
  void pump();
  // Grows with every byte that moves.
  std::uint64_t moved() const { return frames_.moved_bytes(); }
  bool has_flushed() const { return frames_.outgoing.empty(); }
  // The latest flush has left something.
  bool is_congested() const { return congested_; }
  // After a failure: no memory is touched again.
  void abandon() { abandoned_ = true; }

  const Link& link() const { return frames_.link(); }
  void watch(std::vector<pollfd>& watched) const {
    if (!abandoned_) frames_.watch(watched);
  }

 private:
  enum class Kind : std::uint64_t { write, raise, read, answer };

  struct Header {
    Kind kind;
    WindowAddress address;
    std::uint64_t bytes;
  };

  // Keeps the body of an answer alive.
  struct Answer {
    std::shared_ptr<std::byte> memory;
    bool lies_in_window = false;
  };

  // These return whether to read on.
  bool detach_answers();
  bool open_frame(const Header& header);
  bool read_body(const Header& header);

  FramedLink<Header, Answer> frames_;
  const int peer_;
  const Resolve resolve_;
  Futex& raised_;
  bool abandoned_ = false;
  bool congested_ = false;

  // Where the last answer that lies in a window ends.
  std::uint64_t end_of_answers_ = 0;

  // Where the answers that are still to come belong.
  // Those before the oldest have been answered.
  std::vector<std::span<std::byte>> pending_reads_;
  std::size_t oldest_read_ = 0;
  std::uint64_t reads_sent_ = 0;
  std::uint64_t reads_answered_ = 0;

  bool is_in_body_ = false;
  // Null if the body is thrown away.
  std::byte* body_ = nullptr;
  std::shared_ptr<std::byte> body_owner_;
};

}  // namespace tutti::core
