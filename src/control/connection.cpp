#include "control/connection.hpp"

#include "base/numbers.hpp"

namespace tutti::core {
namespace {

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
  const auto body = std::make_shared<std::vector<std::byte>>(first.size() + second.size());
  std::ranges::copy(second, std::ranges::copy(first, body->begin()).out);
  enqueue_shared(type, body);
}

void ControlConnection::enqueue_shared(MessageType type,
                                       const std::shared_ptr<std::vector<std::byte>>& body) {
  frames_.outgoing.add({body->data(), body->size()});
  frames_.outgoing.push({static_cast<std::uint32_t>(type), static_cast<std::uint32_t>(body->size())}, body);
}

void ControlConnection::enqueue(const Error& shared_error) {
  const tutti_status status = shared_error.status();
  enqueue(MessageType::shared_error, bytes_in(status), bytes_in(std::string(shared_error.what())));
}

// Memory grows only with the bytes that have come, whatever length they announce.
std::optional<ControlMessage> ControlConnection::receive() {
  const Header* const header = frames_.read_header();
  if (header == nullptr) return std::nullopt;
  while (frames_.body_bytes() < header->bytes) {
    body_.resize(std::min<std::size_t>(header->bytes, frames_.body_bytes() + kLongestRead));
    if (frames_.read_part(std::span(body_).subspan(frames_.body_bytes())) == 0) return std::nullopt;
  }
  frames_.end_frame();
  return ControlMessage{static_cast<MessageType>(header->type), std::span(body_).first(header->bytes)};
}

}  // namespace tutti::core
