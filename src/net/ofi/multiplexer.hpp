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

 private:
  void route(const Completion& completion);
  bool deliver(Chunk& chunk, std::size_t bytes);
  void retry_receipts();

  const TransportRequest request_;
  std::mutex mutex_;
  Endpoint endpoint_;
  std::vector<fi_addr_t> addresses_;
  std::vector<OfiLink*> directory_;
  std::vector<std::unique_ptr<OfiLink>> links_;
  std::vector<OfiLink*> receipts_due_;
  Clock::time_point next_retry_;
  std::optional<Error> fault_;
};

}  // namespace tutti::core::ofi
