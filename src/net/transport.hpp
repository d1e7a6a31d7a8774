// What a transport must provide, and the table of those that TUTTI_TRANSPORT can choose in place of TCP.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>

#include "base/settings.hpp"
#include "net/address.hpp"
#include "net/link.hpp"

namespace tutti::core {

// How peers reach a rank. Only the transport that wrote it knows what it means.
using TransportAddress = std::array<char, 94>;

// The links of one rank. Different threads may use different links at once.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  // Cheap, and the link lasts as long as the transport.
  virtual Link& link(int peer, Lane lane) = 0;
  // The peer of each link that is neither drained nor broken, ascending, but for those that need nothing
  // more. Any thread may ask.
  virtual std::vector<int> undrained(const std::function<bool(int peer)>& needs_nothing) = 0;
  // For the log, as in "tcp".
  virtual std::string describe() const = 0;

  virtual TransportAddress address() const { return {}; }
  // Throws if the addresses of rank 0 and `rank` show that the two cannot talk.
  virtual void require_compatible(int /*rank*/) const {}
  // Whether bytes move only while the process polls. Then a link has no socket to sleep on, and a frozen peer
  // acknowledges nothing.
  virtual bool needs_polling() const { return false; }
  // The event loop calls this at every tick, so that peers make progress while this rank makes no call.
  virtual void progress() noexcept {}
  // After a failure: from now on, memory is touched only during the call that passes it. Links may break for
  // that.
  virtual void recall_memory() noexcept {}
};

struct TransportRequest {
  int rank;
  int ranks;
  // The IP address of the interface to use, or empty to leave that to the transport.
  std::string ip;
  // Unknown to strangers. Traffic that comes without it must be dropped.
  std::uint64_t key;
  // Both may be called only once all ranks have joined.
  std::function<TransportAddress(int peer)> address_of;
  std::function<std::uint64_t(int peer)> key_of;
  // The NUMA node that the rank is bound to, or negative.
  int node = -1;
  // Those of further interfaces that may be used in place of `ip`.
  std::vector<Address> other_ips{};
};

// Both refuse with TUTTI_UNSUPPORTED if this build or this host cannot use the transport. The second lists
// the devices or drivers that it could use, best first.
#define TUTTI_DECLARE_TRANSPORT(name, space)                           \
  namespace space {                                                    \
  std::unique_ptr<Transport> open_transport(TransportRequest request); \
  std::vector<std::string> usable_providers();                         \
  }
TUTTI_FOR_EACH_TRANSPORT(TUTTI_DECLARE_TRANSPORT)

struct TransportKind {
  TransportChoice::Wire wire;
  std::string_view name;
  std::unique_ptr<Transport> (*open)(TransportRequest);
  std::vector<std::string> (*providers)();
};

#define TUTTI_TRANSPORT_KIND(name, space) \
  TransportKind{TransportChoice::Wire::name, #name, space::open_transport, space::usable_providers},
inline constexpr std::array kTransportKinds{TUTTI_FOR_EACH_TRANSPORT(TUTTI_TRANSPORT_KIND)};

}  // namespace tutti::core
