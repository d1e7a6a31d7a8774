// Compiles only if the library's declarations of the driver agree with the toolkit's header.
#include <cuda.h>

#include <type_traits>

#include "program_calls.hpp"

namespace tutti::core::cuda {
namespace {

// Enumerations are passed as integers of their size.
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
  if constexpr (std::is_same_v<Ours, Theirs>)
    return true;
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return is_passed_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  else
    return sizeof(Ours) == sizeof(Theirs) && std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           !std::is_pointer_v<Ours> && !std::is_pointer_v<Theirs>;
}

template <class... Ours, class... Theirs>
constexpr bool agree(Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (is_passed_alike<Ours, Theirs>() && ...);
}

#define TUTTI_COMPARE(member, symbol, ...) \
  static_assert(agree(static_cast<Result (*)(__VA_ARGS__)>(nullptr), symbol));
TUTTI_FOR_EACH_DRIVER_FUNCTION(TUTTI_COMPARE)
TUTTI_FOR_EACH_PROGRAM_FUNCTION(TUTTI_COMPARE)

constexpr bool is(Result ours, CUresult theirs) { return static_cast<int>(ours) == static_cast<int>(theirs); }
static_assert(is(Result::success, CUDA_SUCCESS) && is(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(is(Result::no_kernel_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
static_assert(is(Result::file_not_found, CUDA_ERROR_FILE_NOT_FOUND) &&
              is(Result::not_ready, CUDA_ERROR_NOT_READY));
static_assert(is(Result::peer_access_already_enabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED));
static_assert(is(Result::capture_implied, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));

static_assert(kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kHasWordOperations == CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS);
static_assert(kHasPools == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
static_assert(kPoolMayAddWaits == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES &&
              kPoolKeeps == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(PoolProperties().kind == CU_MEM_ALLOCATION_TYPE_PINNED &&
              PoolProperties().location_kind == CU_MEM_LOCATION_TYPE_DEVICE &&
              offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
static_assert(kKindOfMemory == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && kDeviceMemory == CU_MEMORYTYPE_DEVICE);
static_assert(kOrdinalOfMemory == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kPointerOnDevice == CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED &&
              kNonBlockingStream == CU_STREAM_NON_BLOCKING);
static_assert(kPortableAndMapped == (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(kPortableAndMapped == (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
static_assert(kEnablePeerAccess == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
static_assert(kWaitUntilAtLeast == CU_STREAM_WAIT_VALUE_GEQ);

}  // namespace
}  // namespace tutti::core::cuda
