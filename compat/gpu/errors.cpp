#include <utility>

#include "gpu/common.hpp"

namespace tutti::compat::gpu {
namespace {

thread_local Status last_status = GPU(Success);

struct ErrorText {
  const char* name;
  const char* text;
};

ErrorText text_of(int status) {
  switch (status) {
    case GPU(Success): return {GPU_PREFIX "Success", "no error"};
#define TUTTI_GPU_ERROR(name, value, text) \
  case (value):                            \
    return {GPU_PREFIX "Error" #name, (text)};
#include <tutti_compat/gpu_errors.h>
#undef TUTTI_GPU_ERROR
    default: return {"unrecognized error code", "unrecognized error code"};
  }
}

}  // namespace

Status status_of(Fault fault) {
  switch (fault) {
    case Fault::none: return GPU(Success);
    case Fault::bad_value:
    case Fault::null_pointer:
    case Fault::not_found: return GPU(ErrorInvalidValue);
    case Fault::bad_handle: return GPU(ErrorInvalidResourceHandle);
    case Fault::misuse: return GPU(ErrorIllegalState);
    case Fault::unsupported: return GPU(ErrorNotSupported);
    case Fault::no_device: return GPU(ErrorNoDevice);
    case Fault::bad_device: return GPU(ErrorInvalidDevice);
    case Fault::no_memory: return GPU(ErrorMemoryAllocation);
    case Fault::already_registered: return GPU(ErrorHostMemoryAlreadyRegistered);
    case Fault::not_registered: return GPU(ErrorHostMemoryNotRegistered);
    case Fault::capture_forbids: return GPU(ErrorStreamCaptureUnsupported);
    case Fault::capture_failed: return GPU(ErrorStreamCaptureInvalidated);
    case Fault::capture_unjoined: return GPU(ErrorStreamCaptureUnjoined);
    case Fault::capture_crossed: return GPU(ErrorStreamCaptureIsolation);
    case Fault::capture_implied: return GPU(ErrorStreamCaptureImplicit);
    case Fault::bad_configuration: return GPU(ErrorInvalidConfiguration);
    case Fault::no_configuration: return GPU(ErrorMissingConfiguration);
    case Fault::grid_too_large: return GPU(ErrorCooperativeLaunchTooLarge);
    case Fault::bad_kernel: return GPU(ErrorInvalidDeviceFunction);
    case Fault::bad_symbol: return GPU(ErrorInvalidSymbol);
    case Fault::assertion: return GPU(ErrorAssert);
    case Fault::trapped:
    case Fault::mismatch:
    case Fault::peer_lost:
    case Fault::timeout:
    case Fault::aborted: return GPU(ErrorLaunchFailure);
    default: return GPU(ErrorUnknown);
  }
}

Status remember(Status status) { return status == GPU(Success) ? status : last_status = status; }

}  // namespace tutti::compat::gpu

using namespace tutti::compat::gpu;

const char* GPU(GetErrorName)(Status error) { return text_of(error).name; }
const char* GPU(GetErrorString)(Status error) { return text_of(error).text; }
Status GPU(GetLastError)() { return std::exchange(last_status, GPU(Success)); }
Status GPU(PeekAtLastError)() { return last_status; }
