// Links over libfabric, which is loaded only when one is opened.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>

#include "net/link.hpp"

namespace tutti::core {

using FabricName = std::array<std::byte, 64>;

class Fabric : public Transport {
 public:
  struct Request {
    int rank;
    int ranks;
    // The IP address of the interface to use, or empty to leave that to libfabric.
    std::string address;
    // Unknown to strangers. Traffic that comes without it is dropped.
    std::uint64_t key;
    // Both are called only once all ranks have joined.
    std::function<FabricName(int peer)> name_of;
    std::function<std::uint64_t(int peer)> key_of;
  };

  // Refuses with TUTTI_UNSUPPORTED if this build or this host lacks libfabric or a usable provider.
  static std::unique_ptr<Fabric> open(Request request);
  // Those that are usable, best first. It refuses alike.
  static std::vector<std::string> providers();

  virtual FabricName name() const = 0;
  virtual std::string provider() const = 0;
  // Another thread calls this now and then, so that peers get on while this rank makes no call. It never
  // throws.
  virtual void progress() noexcept = 0;
};

}  // namespace tutti::core
