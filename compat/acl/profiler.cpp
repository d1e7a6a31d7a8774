// A program that asks for a profile still runs, and is told that it gets none.
#include <acl/acl_prof.h>

#include "acl/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::acl;

struct aclprofConfig {};

namespace {

Registry<aclprofConfig>& profiler_configs() {
  static auto* const registry = new Registry<aclprofConfig>("profiler config");
  return *registry;
}

}  // namespace

aclError aclprofInit(const char* folder, size_t /*length*/) {
  return guard([&] { require(folder, "folder"); });
}

aclError aclprofFinalize() { return ACL_SUCCESS; }

aclprofConfig* aclprofCreateConfig(uint32_t* /*devices*/, uint32_t /*count*/,
                                   aclprofAicoreMetrics /*metrics*/, const aclprofAicoreEvents* /*events*/,
                                   uint64_t /*mask*/) {
  aclprofConfig* config = nullptr;
  guard([&] { config = profiler_configs().add<aclprofConfig*>(std::make_shared<aclprofConfig>()); });
  return config;
}

aclError aclprofDestroyConfig(const aclprofConfig* config) {
  return guard([&] { profiler_configs().take(const_cast<aclprofConfig*>(config)); });
}

aclError aclprofStart(const aclprofConfig* config) {
  return guard([&] {
    profiler_configs().find(const_cast<aclprofConfig*>(config));
    warn("aclprofStart: no profile is taken, since there is no device; time the calls with events");
  });
}

aclError aclprofStop(const aclprofConfig* config) {
  return guard([&] { profiler_configs().find(const_cast<aclprofConfig*>(config)); });
}
