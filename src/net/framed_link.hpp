// Frames on a link: a header of fixed size, and then a body. A link may move any part of what it is offered,
// and these classes resume where it has stopped. They never copy a body.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <variant>

#include "base/rivals.hpp"
#include "net/link.hpp"

namespace tutti::core {

// The frames of one direction whose memory is known in advance. An `Owner` is kept until its frame has moved.
template <class Header, class Owner = std::monostate>
class FrameQueue {
 public:
  // Adds to the body of the next frame.
  void add(iovec block) {
    if (block.iov_len == 0) return;
    next_body_bytes_ += block.iov_len;
    iovec* const last = next_blocks_ > 0 ? &blocks_.back() : nullptr;
    if (last != nullptr && static_cast<std::byte*>(last->iov_base) + last->iov_len == block.iov_base) {
      last->iov_len += block.iov_len;
    } else {
      blocks_.push_back(block);
      ++next_blocks_;
    }
  }
  // Puts `padding` between the next frame's header and its body.
  void pad(std::span<std::byte> padding) {
    blocks_.insert(blocks_.end() - static_cast<std::ptrdiff_t>(next_blocks_++),
                   {padding.data(), padding.size()});
    next_body_bytes_ += padding.size();
  }
  std::size_t next_body_bytes() const { return next_body_bytes_; }
  // Queues a frame with the blocks that were added since the last.
  void push(const Header& header, Owner owner = {}) {
    frames_.push_back({header, std::exchange(next_blocks_, 0), std::move(owner)});
    queued_bytes_ += sizeof header + std::exchange(next_body_bytes_, 0);
  }

  bool empty() const { return moved_bytes_ == queued_bytes_; }
  std::uint64_t queued_bytes() const { return queued_bytes_; }
  std::uint64_t moved_bytes() const { return moved_bytes_; }
  std::size_t moved_frames() const { return moved_frames_; }
  void reset_moved_frames() { moved_frames_ = 0; }

  // Writes until the link is full, several frames in each call.
  void write_to(Link& link) {
    for (bool took_all = true; took_all && !empty();) {
      Parts parts;
      iovec* end = gather(frames_[frame_].header, parts);
      const iovec* blocks = blocks_.data() + block_ + frames_[frame_].blocks;
      for (std::size_t next = frame_ + 1; next < frames_.size() && end != parts.end(); ++next) {
        *end++ = {&frames_[next].header, sizeof(Header)};
        end = std::copy_n(blocks, std::min<std::size_t>(frames_[next].blocks, parts.end() - end), end);
        blocks += frames_[next].blocks;
      }
      took_all = advance(link.write({parts.data(), end})) == end - parts.data();
    }
    drop_moved_frames();
  }

  // Reads until the link is empty, a header and its body in one call. Stops and returns false at a header
  // that differs from the queued one.
  bool read_from(Link& link) {
    for (bool filled_all = true; filled_all && !empty();) {
      Parts parts;
      iovec* const end = gather(received_, parts);
      const std::size_t bytes = link.read({parts.data(), end});
      if (bytes == 0) return true;
      rivals_of_this_thread.note_arrival();
      if (header_bytes_ + bytes >= sizeof(Header) && received_ != frames_[frame_].header) return false;
      filled_all = advance(bytes) == end - parts.data();
    }
    drop_moved_frames();
    return true;
  }

  // Shows the owner and the remaining blocks of each frame that has not moved. It may change both, but not a
  // block's length.
  template <class Visit>
  void visit_waiting(Visit visit) {
    std::size_t block = block_;
    for (Frame& frame : std::span(frames_).subspan(frame_)) {
      visit(frame.owner, std::span(blocks_).subspan(block, frame.blocks));
      block += frame.blocks;
    }
  }

 private:
  using Parts = std::array<iovec, 256>;
  struct Frame {
    Header header;
    // How many have not moved in full.
    std::size_t blocks;
    [[no_unique_address]] Owner owner;
  };

  // Lists the rest of the current frame, with its header at `header`.
  iovec* gather(Header& header, Parts& parts) {
    iovec* end = parts.data();
    if (header_bytes_ < sizeof header)
      *end++ = {reinterpret_cast<std::byte*>(&header) + header_bytes_, sizeof header - header_bytes_};
    return std::copy_n(blocks_.data() + block_, std::min(frames_[frame_].blocks, parts.size() - 1), end);
  }

  // Returns how many headers and blocks these bytes have completed.
  std::ptrdiff_t advance(std::size_t bytes) {
    moved_bytes_ += bytes;
    std::ptrdiff_t parts = 0;
    for (; bytes > 0; ++frame_, ++moved_frames_, header_bytes_ = 0) {
      if (const std::size_t of_header = std::min(bytes, sizeof(Header) - header_bytes_); of_header > 0) {
        bytes -= of_header;
        header_bytes_ += of_header;
        if (header_bytes_ < sizeof(Header)) return parts;
        ++parts;
      }
      for (std::size_t& left = frames_[frame_].blocks; left > 0; --left, ++block_, ++parts) {
        iovec& block = blocks_[block_];
        if (bytes < block.iov_len) {
          block = {static_cast<std::byte*>(block.iov_base) + bytes, block.iov_len - bytes};
          return parts;
        }
        bytes -= block.iov_len;
      }
    }
    return parts;
  }

  // Waiting until half have moved makes the cost for each frame constant.
  void drop_moved_frames() {
    if (2 * frame_ < frames_.size()) return;
    frames_.erase(frames_.begin(), frames_.begin() + static_cast<std::ptrdiff_t>(std::exchange(frame_, 0)));
    blocks_.erase(blocks_.begin(), blocks_.begin() + static_cast<std::ptrdiff_t>(std::exchange(block_, 0)));
  }

  std::vector<Frame> frames_;
  // They shrink as they move.
  std::vector<iovec> blocks_;
  std::size_t next_blocks_ = 0;
  std::size_t next_body_bytes_ = 0;
  std::uint64_t queued_bytes_ = 0;

  // The first frame and the first block that have not moved in full.
  std::size_t frame_ = 0;
  std::size_t block_ = 0;
  std::size_t header_bytes_ = 0;
  std::uint64_t moved_bytes_ = 0;
  std::size_t moved_frames_ = 0;
  Header received_{};
};

// Both directions of a link, for a reader that learns from each header where the body belongs.
template <class Header, class Owner = std::monostate>
class FramedLink {
 public:
  explicit FramedLink(Link& link) : link_(link) {}

  // Returns whether all queued frames have been written.
  bool flush() {
    outgoing.write_to(link_);
    return outgoing.empty();
  }

  // Null until the next header has come. It stays the same until end_frame().
  const Header* read_header() {
    while (!has_header())
      if (read_part(std::as_writable_bytes(std::span(&incoming_, 1)).subspan(read_of_frame_)) == 0)
        return nullptr;
    return &incoming_;
  }
  bool has_header() const { return read_of_frame_ >= sizeof(Header); }
  // How much of the body has been read.
  std::size_t body_bytes() const { return read_of_frame_ - sizeof(Header); }
  // Reads the next bytes of the frame, and returns how many have come.
  std::size_t read_part(std::span<std::byte> room) {
    const iovec part{room.data(), room.size()};
    const std::size_t bytes = room.empty() ? 0 : link_.read({&part, 1});
    read_of_frame_ += bytes;
    return bytes;
  }
  void end_frame() {
    read_before_frame_ += std::exchange(read_of_frame_, 0);
    rivals_of_this_thread.note_arrival();
  }
  // Ends the frame and returns true once `body` is full. Pass the same memory each time.
  bool read_body(std::span<std::byte> body) {
    read_part(body.subspan(body_bytes()));
    if (body_bytes() < body.size()) return false;
    end_frame();
    return true;
  }

  // In both directions.
  std::uint64_t moved_bytes() const { return outgoing.moved_bytes() + read_before_frame_ + read_of_frame_; }
  const Link& link() const { return link_; }
  void watch(std::vector<pollfd>& watched) const {
    link_.watch(watched, outgoing.empty() ? POLLIN : POLLIN | POLLOUT);
  }

  FrameQueue<Header, Owner> outgoing;

 private:
  Link& link_;
  Header incoming_{};
  std::size_t read_of_frame_ = 0;
  std::uint64_t read_before_frame_ = 0;
};

}  // namespace tutti::core
