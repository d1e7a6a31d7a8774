#include <utility>

#include "nccl/common.hpp"

namespace tutti::compat::nccl {
namespace {

thread_local bool group_has_background_work = false;

}  // namespace

void note_work_in_background() { group_has_background_work = true; }

ncclResult_t result_of(Fault fault) {
  switch (fault) {
    case Fault::none: return ncclSuccess;
    case Fault::bad_value:
    case Fault::null_pointer:
    case Fault::bad_handle:
    case Fault::not_found:
    case Fault::bad_device: return ncclInvalidArgument;
    case Fault::misuse:
    case Fault::unsupported:
    case Fault::mismatch: return ncclInvalidUsage;
    case Fault::peer_lost: return ncclRemoteError;
    case Fault::timeout: return ncclTimeout;
    case Fault::system: return ncclSystemError;
    case Fault::aborted:
    case Fault::internal: return ncclInternalError;
    default: return ncclUnhandledCudaError;
  }
}

}  // namespace tutti::compat::nccl

using namespace tutti::compat;
using namespace tutti::compat::nccl;

ncclResult_t pncclGetVersion(int* version) {
  return guard([&] { require(version, "version") = NCCL_VERSION_CODE; });
}

const char* pncclGetErrorString(ncclResult_t result) {
  constexpr std::array<const char*, ncclNumResults> kTexts{
      "no error",
      "unhandled cuda error (the cause is on standard error)",
      "unhandled system error (the cause is on standard error)",
      "internal error (the cause is on standard error)",
      "invalid argument (the cause is on standard error)",
      "invalid usage (the cause is on standard error)",
      "remote process exited or was cut off",
      "NCCL operation in progress",
      "timeout"};
  return static_cast<std::size_t>(result) < kTexts.size() ? kTexts[result] : "unknown result code";
}

const char* pncclGetLastError(ncclComm_t /*comm*/) { return latest_message(); }

// The log level is read whenever it is needed, so there is nothing to reset.
void pncclResetDebugInit() {}

ncclResult_t pncclGroupStart() { return guard(begin_group); }

ncclResult_t pncclGroupEnd() {
  const ncclResult_t result = guard(end_group);
  return !is_in_group() && std::exchange(group_has_background_work, false) && result == ncclSuccess
             ? ncclInProgress
             : result;
}
