// Stands in for this folder in a build without libfabric.
#include "base/error.hpp"
#include "net/transport.hpp"

namespace tutti::core {

namespace {

[[noreturn]] void refuse() {
  fail(TUTTI_UNSUPPORTED,
       "this build of Tutti lacks libfabric; install its headers (libfabric-dev on Debian) and build again "
       "with -DTUTTI_WITH_LIBFABRIC=ON");
}

}  // namespace

std::unique_ptr<Fabric> Fabric::open(Request /*request*/) {  // NOLINT(performance-unnecessary-value-param)
  refuse();
}

std::vector<std::string> Fabric::providers() { refuse(); }

}  // namespace tutti::core
