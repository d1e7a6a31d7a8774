// What the links of one rank share: an endpoint, the lock round it, and the routing of its completions.
#pragma once

#include <bit>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "net/ofi/endpoint.hpp"
#include "net/transport.hpp"

namespace tutti::core::ofi {

// What a TransportAddress holds.
struct OfiAddress {
  EndpointName name;
  std::array<char, sizeof(TransportAddress) - sizeof(EndpointName)> provider;
};

inline OfiAddress address_of(const TransportRequest& request, int rank) {
  return std::bit_cast<OfiAddress>(request.address_of(rank));
}

// Whatever can change needs the lock to be held.
class Multiplexer {
 public:
  explicit Multiplexer(TransportRequest request);
  Multiplexer(const Multiplexer&) = delete;
  Multiplexer& operator=(const Multiplexer&) = delete;
  ~Multiplexer();

  std::mutex& mutex() { return mutex_; }
  const TransportRequest& request() const { return request_; }

  Endpoint& endpoint() { return endpoint_; }
  OfiLink& link(int peer, Lane lane);
  // By peer and then by lane. Null for links that were never used.
  const std::vector<OfiLink*>& directory() const { return directory_; }
  // FI_ADDR_NOTAVAIL until the peer has been inserted.
  fi_addr_t& address(int peer) { return addresses_[peer]; }
  // Why the endpoint as a whole has stopped working, if it has.
  const std::optional<Error>& fault() const { return fault_; }

  // Handles one batch of completions, and returns whether there were any.
  bool poll() noexcept;
  // Polls until nothing more happens, or for long enough.
  void poll_until_quiet() noexcept;
  // The link owes a receipt that the provider had no room for.
  void retry_receipt(OfiLink& link);
  // Tells the peers what has arrived and that nothing will follow. Gives up after a short time.
  void shut_down() noexcept;

  // Whether links may let the provider use their callers' memory.
  bool may_lend() const { return !has_recalled_ && !fault_; }
  void recall_memory() noexcept;
  // Makes an area for the frames of a link, unless there are too many.
  std::optional<RemoteMemory> add_area(OfiLink& link);
  // Makes the notice of a block that the link grants, which replaces its earlier one.
  Notice expect_block(OfiLink& link);

 private:
  struct LinksArea {
    OfiLink* link;
    std::span<const std::byte> memory;
    std::uint32_t next_letter = 1;
  };
  struct ExpectedBlock {
    OfiLink* link;
    Notice notice;
  };

  void route(const Completion& completion);
  bool deliver(Chunk& chunk, std::size_t bytes);
  void deliver_write(Notice notice);
  // Returns whether there were any letters.
  bool empty_mailboxes();
  void retry_receipts();

  const TransportRequest request_;
  std::mutex mutex_;
  Endpoint endpoint_;
  std::vector<fi_addr_t> addresses_;
  std::vector<OfiLink*> directory_;
  std::vector<std::unique_ptr<OfiLink>> links_;
  std::vector<OfiLink*> receipts_due_;
  std::vector<LinksArea> areas_;
  std::vector<ExpectedBlock> expected_blocks_;
  Clock::time_point next_retry_;
  bool has_recalled_ = false;
  // Made in advance, since a recall must not fail.
  const Error recall_fault_{TUTTI_ABORTED, "this rank has stopped its transfers after a failure"};
  const Error closing_fault_{TUTTI_SYSTEM_ERROR,
                             "libfabric cannot close an endpoint that has writes under way"};
  std::optional<Error> fault_;
};

}  // namespace tutti::core::ofi
