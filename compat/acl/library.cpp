#include <tutti_compat/narrow_floats.h>

#include <atomic>

#include "acl/common.hpp"

namespace tutti::compat::acl {
namespace {

std::atomic<bool> initialised{false};

}  // namespace

aclError error_of(Fault fault) {
  switch (fault) {
    case Fault::none: return ACL_SUCCESS;
    case Fault::bad_value:
    case Fault::null_pointer:
    case Fault::misuse: return ACL_ERROR_INVALID_PARAM;
    case Fault::bad_handle:
    case Fault::already_registered: return ACL_ERROR_RT_PARAM_INVALID;
    case Fault::not_found: return ACL_ERROR_RT_CONTEXT_NULL;
    case Fault::unsupported: return ACL_ERROR_FEATURE_UNSUPPORTED;
    case Fault::no_device:
    case Fault::bad_device: return ACL_ERROR_RT_INVALID_DEVICEID;
    case Fault::no_memory: return ACL_ERROR_RT_MEMORY_ALLOCATION;
    case Fault::timeout: return ACL_ERROR_RT_STREAM_SYNC_TIMEOUT;
    default: return ACL_ERROR_INTERNAL_ERROR;
  }
}

}  // namespace tutti::compat::acl

using namespace tutti::compat;
using namespace tutti::compat::acl;

// The file would configure dumps and profiles. Libraries call this too, so a repeat is no cause for a
// message.
aclError aclInit(const char* /*config_file*/) {
  return initialised.exchange(true) ? ACL_ERROR_REPEAT_INITIALIZE : ACL_SUCCESS;
}

aclError aclFinalize() {
  initialised = false;
  return ACL_SUCCESS;
}

const char* aclGetRecentErrMsg() { return latest_message(); }

// Programs choose the form of their rank table by its beginning.
const char* aclrtGetSocName() { return "Ascend910B-Tutti"; }

aclError aclrtGetRunMode(aclrtRunMode* mode) {
  return guard([&] { require(mode, "mode") = ACL_HOST; });
}

float aclFloat16ToFloat(aclFloat16 value) { return __ushort_as_half(value); }
aclFloat16 aclFloatToFloat16(float value) { return __half_as_ushort(value); }
