#include "rma/window_link.hpp"

#include <array>

#include "shm/call_record.hpp"

namespace tutti::core {
namespace {

// After a read this long the link has nothing buffered, so its socket shows whether more has come.
constexpr std::size_t kLongRead = 64 * kKiB;

}  // namespace

// What the peer does after a read must not show in the answer. To wait until that has left would deadlock
// two ranks that read from each other.
bool WindowLink::detach_answers() {
  if (frames_.outgoing.moved_bytes() < end_of_answers_) flush();
  if (frames_.outgoing.moved_bytes() >= end_of_answers_) return true;
  if (link().is_using_memory(POLLOUT)) return false;
  end_of_answers_ = 0;
  frames_.outgoing.visit_waiting([](Answer& answer, std::span<iovec> blocks) {
    if (!std::exchange(answer.lies_in_window, false)) return;
    const auto* const rest = static_cast<const std::byte*>(blocks[0].iov_base);
    const auto copy = std::make_shared<std::vector<std::byte>>(rest, rest + blocks[0].iov_len);
    blocks[0].iov_base = copy->data();
    answer.memory = {copy, copy->data()};
  });
  return true;
}

void WindowLink::write(WindowAddress to, std::span<const iovec> blocks) {
  for (const iovec& block : blocks) frames_.outgoing.add(block);
  if (const std::size_t bytes = frames_.outgoing.next_body_bytes(); bytes != 0)
    frames_.outgoing.push({Kind::write, to, bytes});
}

void WindowLink::read(WindowAddress from, std::span<std::byte> into) {
  pending_reads_.push_back(into);
  ++reads_sent_;
  frames_.outgoing.push({Kind::read, from, into.size()});
}

void WindowLink::flush() { congested_ = !abandoned_ && !frames_.flush(); }

void WindowLink::pump() try {
  while (!abandoned_) {
    const Header* const header = frames_.read_header();
    if (header == nullptr || !(is_in_body_ ? read_body(*header) : open_frame(*header))) break;
  }
  flush();
} catch (...) {
  // The next caller would take the body of a refused frame for that of the frame before.
  abandon();
  throw;
}

bool WindowLink::open_frame(const Header& header) {
  const auto [kind, address, bytes] = header;
  if ((kind == Kind::write || kind == Kind::raise) && !detach_answers()) return false;
  if (kind == Kind::write) {
    body_owner_ = resolve_(address, bytes);
    body_ = body_owner_.get();
  } else if (kind == Kind::answer && oldest_read_ < pending_reads_.size() &&
             pending_reads_[oldest_read_].size() == bytes) {
    body_ = pending_reads_[oldest_read_].data();
  } else if (kind == Kind::raise) {
    const auto counter = resolve_(address, sizeof(Counter));
    if (reinterpret_cast<std::uintptr_t>(counter.get()) % alignof(Counter) != 0)
      fail(TUTTI_INTERNAL_ERROR, "rank {} raises a counter that is not aligned", peer_);
    if (counter) reinterpret_cast<Counter*>(counter.get())->fetch_add(1, std::memory_order_release);
    raised_.notify();
    frames_.end_frame();
  } else if (kind == Kind::read) {
    auto memory = bytes != 0 ? resolve_(address, bytes) : nullptr;
    if (!memory && bytes != 0) fail(TUTTI_MISMATCH, "rank {} reads a window that has ended", peer_);
    frames_.outgoing.add({memory.get(), bytes});
    frames_.outgoing.push({Kind::answer, {}, bytes}, {std::move(memory), bytes != 0});
    if (bytes != 0) end_of_answers_ = frames_.outgoing.queued_bytes();
    frames_.end_frame();
  } else {
    fail(TUTTI_INTERNAL_ERROR, "rank {} sent a one-sided request that makes no sense", peer_);
  }
  is_in_body_ = frames_.has_header();
  return true;
}

bool WindowLink::read_body(const Header& header) {
  const std::size_t left = header.bytes - frames_.body_bytes();
  std::array<std::byte, kPage> discarded;
  const std::size_t bytes =
      frames_.read_part(body_ != nullptr ? std::span(body_ + frames_.body_bytes(), left)
                                         : std::span(discarded.data(), std::min(left, discarded.size())));
  if (bytes < left) return bytes != 0 && bytes < kLongRead;
  if (header.kind == Kind::answer) {
    if (2 * ++oldest_read_ >= pending_reads_.size())
      pending_reads_.erase(pending_reads_.begin(), pending_reads_.begin() + std::exchange(oldest_read_, 0));
    ++reads_answered_;
  }
  body_owner_.reset();
  is_in_body_ = false;
  frames_.end_frame();
  return bytes < kLongRead;
}

}  // namespace tutti::core
