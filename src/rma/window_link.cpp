#include "rma/window_link.hpp"

#include <array>

#include "shm/call_record.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kPiecesPerWrite = 256;
// After a read this long the link keeps nothing in hand, so its socket shows whether more has come.
constexpr std::size_t kLongRead = 64 * kKiB;

}  // namespace

void WindowLink::add(const Header& header) {
  pieces_.push_back({.header = header});
  added_ += sizeof header;
}

void WindowLink::add(iovec block) {
  if (block.iov_len == 0) return;
  added_ += block.iov_len;
  iovec& last = pieces_.back().block;
  if (static_cast<std::byte*>(last.iov_base) + last.iov_len == block.iov_base)
    last.iov_len += block.iov_len;
  else
    pieces_.push_back({.block = block});
}

void WindowLink::answer(std::shared_ptr<std::byte> memory, std::size_t bytes) {
  add({Kind::answer, {}, bytes});
  if (bytes == 0) return;
  pieces_.push_back({.block = {memory.get(), bytes}, .owner = std::move(memory), .lies_in_window = true});
  end_of_answers_ = added_ += bytes;
}

// What the peer does after a read must not show in the answer. To wait until that has left would deadlock
// two ranks that read from each other.
void WindowLink::detach_answers() {
  if (written_ < end_of_answers_) flush();
  if (written_ >= std::exchange(end_of_answers_, 0)) return;
  for (Piece& piece : std::span(pieces_).subspan(next_piece_)) {
    if (!std::exchange(piece.lies_in_window, false)) continue;
    const auto copy =
        std::make_shared<std::vector<std::byte>>(piece.owner.get(), piece.owner.get() + piece.block.iov_len);
    piece.block.iov_base = copy->data();
    piece.owner = {copy, copy->data()};
  }
}

void WindowLink::write(WindowAddress to, std::span<const iovec> blocks) {
  std::size_t bytes = 0;
  for (const iovec& block : blocks) bytes += block.iov_len;
  if (bytes == 0) return;
  add({Kind::write, to, bytes});
  for (const iovec& block : blocks) add(block);
}

void WindowLink::read(WindowAddress from, std::span<std::byte> into) {
  questions_.push_back(into);
  ++asked_;
  add({Kind::read, from, into.size()});
}

void WindowLink::flush() {
  const auto bytes_of_piece = [](Piece& piece) {
    return piece.block.iov_len != 0 ? piece.block : iovec{&piece.header, sizeof piece.header};
  };
  while (has_backlog()) {
    std::array<iovec, kPiecesPerWrite> parts;
    const std::size_t count = std::min(parts.size(), pieces_.size() - next_piece_);
    for (std::size_t index = 0; index < count; ++index)
      parts[index] = bytes_of_piece(pieces_[next_piece_ + index]);
    parts[0] = {static_cast<std::byte*>(parts[0].iov_base) + written_of_piece_,
                parts[0].iov_len - written_of_piece_};
    const std::size_t bytes = link_.write(std::span(parts).first(count));
    written_ += bytes;
    written_of_piece_ += bytes;
    const std::size_t end = next_piece_ + count;
    while (next_piece_ < end && written_of_piece_ >= bytes_of_piece(pieces_[next_piece_]).iov_len)
      written_of_piece_ -= bytes_of_piece(pieces_[next_piece_++]).iov_len;
    if (next_piece_ < end) break;
  }
  congested_ = has_backlog();
  if (2 * next_piece_ >= pieces_.size())
    pieces_.erase(pieces_.begin(),
                  pieces_.begin() + static_cast<std::ptrdiff_t>(std::exchange(next_piece_, 0)));
}

void WindowLink::pump() try {
  while (!torn_ && (read_of_header_ < sizeof incoming_ ? read_header() : read_body())) {
  }
  flush();
} catch (...) {
  // The next caller would take the body of a refused frame for that of the frame before.
  tear();
  throw;
}

bool WindowLink::read_header() {
  const iovec rest{reinterpret_cast<std::byte*>(&incoming_) + read_of_header_,
                   sizeof incoming_ - read_of_header_};
  const std::size_t bytes = link_.read({&rest, 1});
  read_ += bytes;
  read_of_header_ += bytes;
  if (read_of_header_ == sizeof incoming_) open_frame();
  return bytes != 0;
}

void WindowLink::open_frame() {
  const auto [kind, address, bytes] = incoming_;
  read_of_body_ = 0;
  if (kind == Kind::write || kind == Kind::raise) detach_answers();
  if (kind == Kind::write) {
    body_owner_ = resolve_(address, bytes);
    body_ = body_owner_.get();
  } else if (kind == Kind::answer && !questions_.empty() && questions_.front().size() == bytes) {
    body_ = questions_.front().data();
  } else if (kind == Kind::raise) {
    const auto counter = resolve_(address, sizeof(Counter));
    if (reinterpret_cast<std::uintptr_t>(counter.get()) % alignof(Counter) != 0)
      fail(TUTTI_INTERNAL_ERROR, "rank {} raises a counter that is not aligned", peer_);
    if (counter) reinterpret_cast<Counter*>(counter.get())->fetch_add(1, std::memory_order_release);
    raised_.notify();
    read_of_header_ = 0;
  } else if (kind == Kind::read) {
    auto memory = bytes != 0 ? resolve_(address, bytes) : nullptr;
    if (!memory && bytes != 0) fail(TUTTI_MISMATCH, "rank {} reads a window that has ended", peer_);
    answer(std::move(memory), bytes);
    read_of_header_ = 0;
  } else {
    fail(TUTTI_INTERNAL_ERROR, "rank {} sent a one-sided request that makes no sense", peer_);
  }
}

bool WindowLink::read_body() {
  std::size_t bytes = 0;
  if (const std::size_t left = incoming_.bytes - read_of_body_; left != 0) {
    std::array<std::byte, kPage> waste;
    const iovec rest = body_ != nullptr ? iovec{body_ + read_of_body_, left}
                                        : iovec{waste.data(), std::min(left, waste.size())};
    bytes = link_.read({&rest, 1});
    read_ += bytes;
    read_of_body_ += bytes;
    if (bytes < left) return bytes != 0 && bytes < kLongRead;
  }
  if (incoming_.kind == Kind::answer) {
    questions_.erase(questions_.begin());
    ++answered_;
  }
  body_owner_.reset();
  read_of_header_ = 0;
  return bytes < kLongRead;
}

}  // namespace tutti::core
