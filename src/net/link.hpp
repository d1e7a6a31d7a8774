// What a network gives a rank: ordered streams of bytes to its peers.
#pragma once

#include <poll.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tutti::core {

// Each kind of traffic has streams of its own, so that none waits for another.
enum class Lane : std::uint8_t { collectives, messages, windows, votes };
inline constexpr int kLanes = 4;

// One thread at a time uses a link, and no call blocks. It connects when it is first written to.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  // Both return how many bytes they have moved, which may be none. A link may have begun with more, so the
  // next call must pass the rest again, at the same addresses. A caller that gives up uses
  // Transport::recall_memory().
  virtual std::size_t write(std::span<const iovec> parts) = 0;
  // While it is on, short writes may wait for the peer's acknowledgement of earlier ones, and travel
  // together.
  virtual void coalesce_writes(bool /*on*/) {}
  // For a reader that waits for a peer which may be doing so.
  virtual void acknowledge_now() {}
  virtual std::size_t read(std::span<const iovec> parts) = 0;
  // Whether it is now moving bytes that were passed to read (POLLIN) or write (POLLOUT). That ends without a
  // call of the peer's. While it is not, the bytes that are left to write may change their place.
  virtual bool is_using_memory(short /*events*/) const { return false; }
  // Whether all that was written will arrive, even if this process ends now. That may need the peer's
  // acknowledgement.
  virtual bool drained() = 0;
  // Whether bytes that a departed peer has written may still be on their way.
  virtual bool may_deliver() const = 0;

  // Adds what to sleep on until the link can be read (POLLIN) or written (POLLOUT), if there is any such
  // thing.
  virtual void watch(std::vector<pollfd>& watched, short events) const = 0;
  // Why nothing will ever move again, as in "the connection was reset". Empty while the link works.
  virtual std::string fault() const = 0;
};

}  // namespace tutti::core
