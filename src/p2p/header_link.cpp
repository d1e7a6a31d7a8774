#include "p2p/header_link.hpp"

#include <algorithm>
#include <array>

namespace tutti::core {

void HeaderLink::begin(const MessageHeader& header, std::span<std::byte> contents) {
  outgoing_ = header;
  unwritten_header_ = std::as_writable_bytes(std::span(&outgoing_, 1));
  unwritten_contents_ = contents;
}

bool HeaderLink::write() {
  const std::array<iovec, 2> parts{{{unwritten_header_.data(), unwritten_header_.size()},
                                    {unwritten_contents_.data(), unwritten_contents_.size()}}};
  const std::size_t bytes = link_.write(parts);
  const std::size_t of_header = std::min(bytes, unwritten_header_.size());
  unwritten_header_ = unwritten_header_.subspan(of_header);
  unwritten_contents_ = unwritten_contents_.subspan(bytes - of_header);
  return !is_writing();
}

const MessageHeader* HeaderLink::read_header() {
  if (read_ < sizeof incoming_) {
    const iovec rest{reinterpret_cast<std::byte*>(&incoming_) + read_, sizeof incoming_ - read_};
    read_ += link_.read({&rest, 1});
  }
  return read_ < sizeof incoming_ ? nullptr : &incoming_;
}

bool HeaderLink::read_contents(std::span<std::byte> place) {
  if (const auto unread = place.subspan(read_ - sizeof incoming_); !unread.empty()) {
    const iovec rest{unread.data(), unread.size()};
    read_ += link_.read({&rest, 1});
  }
  if (read_ < sizeof incoming_ + place.size()) return false;
  read_ = 0;
  return true;
}

}  // namespace tutti::core
