// Headers over a network link. The contents of each follow it in the stream.
#pragma once

#include <span>

#include "net/link.hpp"
#include "shm/segment.hpp"

namespace tutti::core {

class HeaderLink {
 public:
  explicit HeaderLink(Link& link) : link_(link) {}

  // `contents` must last until write() is true.
  void begin(const MessageHeader& header, std::span<std::byte> contents);
  bool is_writing() const { return !unwritten_header_.empty() || !unwritten_contents_.empty(); }
  // Returns whether the header has gone.
  bool write();

  // Null until the next header has come. It stays the same until its contents have been read.
  const MessageHeader* read_header();
  // Returns whether all have come. Pass the same place each time.
  bool read_contents(std::span<std::byte> place);

  const Link& link() const { return link_; }
  void watch(std::vector<pollfd>& watched) const {
    link_.watch(watched, is_writing() ? POLLIN | POLLOUT : POLLIN);
  }

 private:
  Link& link_;
  MessageHeader outgoing_{};
  std::span<std::byte> unwritten_header_;
  std::span<std::byte> unwritten_contents_;
  MessageHeader incoming_{};
  std::size_t read_ = 0;
};

}  // namespace tutti::core
