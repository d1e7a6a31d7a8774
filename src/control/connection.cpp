#include "control/connection.hpp"

#include <array>

#include "base/numbers.hpp"

namespace tutti::core {
namespace {

struct Preamble {
  std::uint32_t type;
  std::uint32_t bytes;
};

constexpr std::size_t kLongestRead = 16 * kKiB;

}  // namespace

Error ControlMessage::shared_error() const {
  const auto text = all<char>(sizeof(tutti_status));
  const auto status = first<std::int32_t>();
  return {status > TUTTI_OK && status < TUTTI_INTERNAL_ERROR ? static_cast<tutti_status>(status)
                                                             : TUTTI_INTERNAL_ERROR,
          {text.begin(), text.end()}};
}

void ControlConnection::enqueue(MessageType type, std::span<const std::byte> first,
                                std::span<const std::byte> second) {
  const Preamble preamble{static_cast<std::uint32_t>(type),
                          static_cast<std::uint32_t>(first.size() + second.size())};
  for (const auto part : {bytes_in(preamble), first, second})
    outgoing_.insert(outgoing_.end(), part.begin(), part.end());
}

void ControlConnection::enqueue(const Error& shared_error) {
  const tutti_status status = shared_error.status();
  enqueue(MessageType::shared_error, bytes_in(status), bytes_in(std::string(shared_error.what())));
}

bool ControlConnection::flush() {
  if (outgoing_.empty()) return true;
  const iovec all{outgoing_.data(), outgoing_.size()};
  const std::size_t written = link_.write({&all, 1});
  begun_ |= written > 0;
  outgoing_.erase(outgoing_.begin(), outgoing_.begin() + static_cast<std::ptrdiff_t>(written));
  return outgoing_.empty();
}

// Memory grows only with the bytes that have come, whatever length they announce.
std::optional<ControlMessage> ControlConnection::receive() {
  for (;;) {
    const auto waiting = std::span<const std::byte>(incoming_).subspan(heard_);
    if (Preamble preamble{}; waiting.size() >= sizeof preamble) {
      std::memcpy(&preamble, waiting.data(), sizeof preamble);
      if (waiting.size() - sizeof preamble >= preamble.bytes) {
        heard_ += sizeof preamble + preamble.bytes;
        return ControlMessage{static_cast<MessageType>(preamble.type),
                              waiting.subspan(sizeof preamble, preamble.bytes)};
      }
    }
    incoming_.erase(incoming_.begin(), incoming_.begin() + static_cast<std::ptrdiff_t>(heard_));
    heard_ = 0;
    std::array<std::byte, kLongestRead> fresh;
    const iovec room{fresh.data(), fresh.size()};
    const std::size_t got = link_.read({&room, 1});
    if (got == 0) return std::nullopt;
    begun_ = true;
    incoming_.insert(incoming_.end(), fresh.begin(), fresh.begin() + got);
  }
}

}  // namespace tutti::core
