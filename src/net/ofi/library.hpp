// Loads libfabric, and owns its objects.
#pragma once

#include <rdma/fabric.h>

#include <algorithm>
#include <memory>
#include <string>

namespace tutti::core::ofi {

// The rest of libfabric's interface is inline, and calls through tables in its objects.
struct Library {
  // Below 1.18, EFA leaves RDMA off on older adapters. From 1.20 on, some structures are longer than older
  // headers have them.
  std::uint32_t interface_version() const { return std::min<std::uint32_t>(version(), FI_VERSION(1, 18)); }

  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
  decltype(&fi_version) version;
};

// Loads it once, for the life of the process.
const Library& library();

// libfabric's codes are negative as results and positive in completions. This takes both.
std::string describe(long code);
// Throws if the result is an error. `action` completes "libfabric cannot ...".
void require(long result, const char* action);

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;

struct Close {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <class Object>
using Handle = std::unique_ptr<Object, Close>;

}  // namespace tutti::core::ofi
