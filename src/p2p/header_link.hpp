// Letters over a network link. The contents of each follow it in the stream.
#pragma once

#include <span>

#include "net/link.hpp"
#include "shm/segment.hpp"

namespace tutti::core {

class LetterLink {
 public:
  explicit LetterLink(Link& link) : link_(link) {}

  // `contents` must last until write() is true.
  void begin(const Letter& letter, std::span<std::byte> contents);
  bool is_writing() const { return !unwritten_letter_.empty() || !unwritten_contents_.empty(); }
  // Returns whether the letter has gone.
  bool write();

  // Null until the next letter has come. It stays the same until its contents have been read.
  const Letter* read_letter();
  // Returns whether all have come. Pass the same place each time.
  bool read_contents(std::span<std::byte> place);

  const Link& link() const { return link_; }
  void watch(std::vector<pollfd>& watched) const {
    link_.watch(watched, is_writing() ? POLLIN | POLLOUT : POLLIN);
  }

 private:
  Link& link_;
  Letter outgoing_{};
  std::span<std::byte> unwritten_letter_;
  std::span<std::byte> unwritten_contents_;
  Letter incoming_{};
  std::size_t read_ = 0;
};

}  // namespace tutti::core
