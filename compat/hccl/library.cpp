#include "hccl/common.hpp"

namespace tutti::compat::hccl {

HcclResult result_of(Fault fault) {
  switch (fault) {
    case Fault::none: return HCCL_SUCCESS;
    case Fault::bad_value:
    case Fault::bad_handle:
    case Fault::bad_device:
    case Fault::misuse:
    case Fault::mismatch: return HCCL_E_PARA;
    case Fault::null_pointer: return HCCL_E_PTR;
    case Fault::not_found: return HCCL_E_NOT_FOUND;
    case Fault::unsupported: return HCCL_E_NOT_SUPPORT;
    case Fault::no_memory: return HCCL_E_MEMORY;
    case Fault::peer_lost: return HCCL_E_REMOTE;
    case Fault::timeout: return HCCL_E_TIMEOUT;
    case Fault::system: return HCCL_E_SYSCALL;
    case Fault::aborted:
    case Fault::internal: return HCCL_E_INTERNAL;
    default: return HCCL_E_RUNTIME;
  }
}

}  // namespace tutti::compat::hccl

using namespace tutti::compat;
using namespace tutti::compat::hccl;

const char* HcclGetErrorString(HcclResult result) {
  constexpr std::array<const char*, HCCL_E_OOM + 1> kTexts{"no error",
                                                           "invalid argument",
                                                           "null pointer",
                                                           "out of memory",
                                                           "internal error",
                                                           "not supported",
                                                           "not found",
                                                           "not available",
                                                           "a system call failed",
                                                           "timeout",
                                                           "cannot open a file",
                                                           "cannot connect over TCP",
                                                           "cannot connect over RoCE",
                                                           "a TCP transfer failed",
                                                           "a RoCE transfer failed",
                                                           "runtime error",
                                                           "driver error",
                                                           "profiling error",
                                                           "compute engine error",
                                                           "network error",
                                                           "try again",
                                                           "a remote rank failed",
                                                           "the communicator is suspended",
                                                           "a retry failed",
                                                           "out of device memory"};
  if (result == HCCL_E_IN_STATUS) return "wrong state";
  return static_cast<std::size_t>(result) < kTexts.size() ? kTexts[result] : "unknown result code";
}

HcclResult HcclGroupStart() { return guard(begin_group); }
HcclResult HcclGroupEnd() { return guard(end_group); }

HcclResult HcclGroupStatusGet(bool* is_open) {
  return guard([&] { require(is_open, "is_open") = is_in_group(); });
}

HcclResult HcclCommSuspend(HcclComm /*comm*/) {
  return guard([] {
    fail(Fault::unsupported, "Tutti does not offer this: destroy the communicator and make a new one");
  });
}

HcclResult HcclCommResume(HcclComm /*comm*/) {
  return guard(
      [] { fail(Fault::unsupported, "Tutti does not offer this: no communicator is ever suspended"); });
}

HcclResult HcclCommWorkingDevNicSet(HcclComm /*comm*/, uint32_t* /*ranks*/, bool* /*use_backup*/,
                                    uint32_t /*count*/) {
  return guard([] {
    fail(Fault::unsupported, "Tutti does not offer this: choose an interface with HCCL_SOCKET_IFNAME");
  });
}
