// Memory of a reader into which one peer writes long frames. That needs no handshake, which a provider would
// add to a send of such a length.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "net/ofi/endpoint.hpp"

namespace tutti::core::ofi {

inline constexpr std::size_t kAreaBytes = kWindowBytes;

// What comes before the data of a frame in an area.
struct LandedHeader {
  FrameHeader frame;
  std::uint64_t data_bytes;
};

// The notice of a frame is the number of its area and then that of its first page. Those of granted blocks
// have the highest bit set.
inline constexpr Notice kPagesPerArea = kAreaBytes / kPage;
inline constexpr Notice kNoticeOfABlock = Notice{1} << 31;

// The first page is the mailbox. It has more slots than there can be unread frames and blocks.
inline constexpr std::size_t kSlots = kPage / sizeof(Letter);
static_assert(kSlots > kPagesPerArea);

constexpr std::size_t offset_of_slot(std::uint32_t number) { return number % kSlots * sizeof(Letter); }

// The kernel copies a write through the start of a page, and AMD's string move is slow between addresses
// whose low bits almost agree.
inline constexpr std::size_t kFrameOffset = kKiB;

// The writer's record of which pages hold frames that are not read yet.
class RemoteArea {
 public:
  explicit RemoteArea(const RemoteMemory& whole) : whole_(whole) {}

  // The lowest place that is free, since that is the likeliest to be in the reader's cache.
  std::optional<RemoteMemory> find_place(std::size_t frame_bytes, Position consumed) {
    std::erase_if(frames_, [&](const Frame& frame) { return !precedes(consumed, frame.end); });
    Notice page = 1;
    for (const Frame& frame : frames_)
      if (frame.first_page < page + pages_for(frame_bytes)) page = frame.end_page;
    if ((page + pages_for(frame_bytes)) * kPage > whole_.bytes) return std::nullopt;
    return RemoteMemory{whole_.address + page * kPage + kFrameOffset, whole_.key,
                        static_cast<std::uint32_t>(frame_bytes), whole_.notice + page};
  }

  // Of the next letter.
  std::pair<RemoteMemory, std::uint32_t> slot() const {
    return {{whole_.address + offset_of_slot(next_letter_), whole_.key, sizeof(Letter)}, next_letter_};
  }
  void note_letter() { ++next_letter_; }

  // The frame's data ends at `end`.
  void occupy(const RemoteMemory& place, Position end) {
    const Notice page = place.notice - whole_.notice;
    frames_.insert(std::ranges::upper_bound(frames_, page, {}, &Frame::first_page),
                   {page, page + pages_for(place.bytes), end});
  }

 private:
  struct Frame {
    Notice first_page;
    Notice end_page;
    Position end;
  };

  static Notice pages_for(std::size_t frame_bytes) { return divide_up(kFrameOffset + frame_bytes, kPage); }

  RemoteMemory whole_;
  std::uint32_t next_letter_ = 1;
  // Ordered by page.
  std::vector<Frame> frames_;
};

}  // namespace tutti::core::ofi
