// Short typed messages over a link whose other end has proved the token.
#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "base/error.hpp"
#include "net/framed_link.hpp"

namespace tutti::core {

// The bootstrap uses those up to `shared_error`, and the overlay those from there on.
enum class MessageType : std::uint8_t {
  config,
  peer_infos,
  attendance,
  roster,
  shared_error,
  greeting,
  inquiry,
  report,
  wait_record
};

struct ControlMessage {
  // As many as there are from byte `offset` on.
  template <class T>
  std::vector<T> all(std::size_t offset = 0) const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> values((body.size() - std::min(offset, body.size())) / sizeof(T));
    if (!values.empty())
      std::memcpy(static_cast<void*>(values.data()), &body[offset], values.size() * sizeof(T));
    return values;
  }
  template <class T>
  T first(std::size_t offset = 0) const {
    T value{};
    if (offset < body.size())
      std::memcpy(static_cast<void*>(&value), &body[offset], std::min(sizeof value, body.size() - offset));
    return value;
  }
  Error shared_error() const;

  MessageType type;
  std::span<const std::byte> body;
};

template <class T>
std::span<const std::byte> bytes_in(const T& value) {
  if constexpr (std::is_trivially_copyable_v<T>)
    return std::as_bytes(std::span(&value, 1));
  else
    return std::as_bytes(std::span(value));
}

class ControlConnection {
 public:
  explicit ControlConnection(Link& link) : frames_(link) {}

  // These only queue.
  void enqueue(MessageType type, std::span<const std::byte> first = {},
               std::span<const std::byte> second = {});
  void enqueue(const Error& shared_error);
  // For a long body that goes to many.
  void enqueue_shared(MessageType type, const std::shared_ptr<std::vector<std::byte>>& body);

  // Returns whether all that is queued has been written.
  bool flush() { return frames_.flush(); }
  // The message lasts until the next call.
  std::optional<ControlMessage> receive();

  std::size_t backlog() const { return frames_.outgoing.queued_bytes() - frames_.outgoing.moved_bytes(); }
  // Whether any byte has passed in either direction.
  bool has_begun() const { return frames_.moved_bytes() > 0; }
  bool is_over() const { return !link().fault().empty(); }
  const Link& link() const { return frames_.link(); }
  void watch(std::vector<pollfd>& watched) const { frames_.watch(watched); }

 private:
  struct Header {
    std::uint32_t type;
    std::uint32_t bytes;
  };

  FramedLink<Header, std::shared_ptr<void>> frames_;
  std::vector<std::byte> body_;
};

}  // namespace tutti::core
