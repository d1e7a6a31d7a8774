// Stands in for this folder in a build without libfabric.
#include "base/error.hpp"
#include "net/transport.hpp"

namespace tutti::core::ofi {
namespace {

[[noreturn]] void refuse() {
  fail(TUTTI_UNSUPPORTED,
       "this build of Tutti lacks libfabric; install its headers (libfabric-dev on Debian) and build again "
       "with -DTUTTI_WITH_LIBFABRIC=ON");
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<Transport> open_transport(TransportRequest /*request*/) { refuse(); }

std::vector<std::string> usable_providers() { refuse(); }

}  // namespace tutti::core::ofi
