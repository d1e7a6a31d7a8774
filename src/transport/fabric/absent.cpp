// Stands in for this folder in a build without libfabric.
#include "base/error.hpp"
#include "transport/fabric.hpp"

namespace tutti::core {

std::unique_ptr<Fabric> Fabric::open(Request /*request*/) {  // NOLINT(performance-unnecessary-value-param)
  fail(TUTTI_UNSUPPORTED,
       "this build of Tutti lacks libfabric; install its headers (libfabric-dev on Debian) and build again "
       "with -DTUTTI_WITH_LIBFABRIC=ON");
}

}  // namespace tutti::core
