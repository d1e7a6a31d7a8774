// All that Tutti asks of CUDA. The driver is loaded when first needed, and no header of the toolkit is used;
// a test compares these declarations with the toolkit's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmemPoolHandle_st;
struct CUmod_st;
struct CUstream_st;

namespace tutti::core::cuda {

using Context = CUctx_st*;
using EventHandle = CUevent_st*;
using Function = CUfunc_st*;
using Module = CUmod_st*;
using PoolHandle = CUmemPoolHandle_st*;
using StreamHandle = CUstream_st*;
using DeviceAddress = unsigned long long;

struct IpcHandle {
  std::array<char, 64> bytes;
};

struct Uuid {
  std::array<char, 16> bytes;
};

// Of a pool of ordinary memory on one device.
struct PoolProperties {
  int kind = 1;
  int handle_kinds = 0;
  int location_kind = 1;
  int device = 0;
  std::array<std::uint64_t, 9> unused{};
};

// Those that the library tells apart.
enum class Result : int {
  success = 0,
  out_of_memory = 2,
  no_kernel_for_gpu = 209,
  file_not_found = 301,
  not_ready = 600,
  peer_access_already_enabled = 704,
  capture_implied = 906,
};

inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kHasWordOperations = 122;
inline constexpr int kHasPools = 115;
inline constexpr int kPoolMayAddWaits = 3;
inline constexpr int kPoolKeeps = 4;
inline constexpr int kKindOfMemory = 2;
inline constexpr unsigned kDeviceMemory = 2;
inline constexpr int kPointerOnDevice = 3;
inline constexpr int kRelaxedCapture = 2;
inline constexpr DeviceAddress kLegacyStream = 1;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kPortableAndMapped = 3;
inline constexpr unsigned kEnablePeerAccess = 1;

// FUNCTION(member, symbol, parameters...)
#define TUTTI_FOR_EACH_DRIVER_FUNCTION(FUNCTION)                                                         \
  FUNCTION(init, cuInit, unsigned)                                                                       \
  FUNCTION(error_text, cuGetErrorString, Result, const char**)                                           \
  FUNCTION(device_count, cuDeviceGetCount, int*)                                                         \
  FUNCTION(device_at, cuDeviceGet, int*, int)                                                            \
  FUNCTION(device_attribute, cuDeviceGetAttribute, int*, int, int)                                       \
  FUNCTION(device_uuid, cuDeviceGetUuid_v2, Uuid*, int)                                                  \
  FUNCTION(retain_context, cuDevicePrimaryCtxRetain, Context*, int)                                      \
  FUNCTION(push_context, cuCtxPushCurrent_v2, Context)                                                   \
  FUNCTION(pop_context, cuCtxPopCurrent_v2, Context*)                                                    \
  FUNCTION(current_device, cuCtxGetDevice, int*)                                                         \
  FUNCTION(enable_peer, cuCtxEnablePeerAccess, Context, unsigned)                                        \
  FUNCTION(load_module, cuModuleLoad, Module*, const char*)                                              \
  FUNCTION(find_kernel, cuModuleGetFunction, Function*, Module, const char*)                             \
  FUNCTION(allocate, cuMemAlloc_v2, DeviceAddress*, std::size_t)                                         \
  FUNCTION(free, cuMemFree_v2, DeviceAddress)                                                            \
  FUNCTION(create_pool, cuMemPoolCreate, PoolHandle*, const PoolProperties*)                             \
  FUNCTION(set_pool_attribute, cuMemPoolSetAttribute, PoolHandle, int, void*)                            \
  FUNCTION(allocate_from_pool, cuMemAllocFromPoolAsync, DeviceAddress*, std::size_t, PoolHandle,         \
           StreamHandle)                                                                                 \
  FUNCTION(free_in_order, cuMemFreeAsync, DeviceAddress, StreamHandle)                                   \
  FUNCTION(allocate_pinned, cuMemHostAlloc, void**, std::size_t, unsigned)                               \
  FUNCTION(free_pinned, cuMemFreeHost, void*)                                                            \
  FUNCTION(pin, cuMemHostRegister_v2, void*, std::size_t, unsigned)                                      \
  FUNCTION(unpin, cuMemHostUnregister, void*)                                                            \
  FUNCTION(address_of_pinned, cuMemHostGetDevicePointer_v2, DeviceAddress*, void*, unsigned)             \
  FUNCTION(pointer_attribute, cuPointerGetAttribute, void*, int, DeviceAddress)                          \
  FUNCTION(export_memory, cuIpcGetMemHandle, IpcHandle*, DeviceAddress)                                  \
  FUNCTION(import_memory, cuIpcOpenMemHandle_v2, DeviceAddress*, IpcHandle, unsigned)                    \
  FUNCTION(close_import, cuIpcCloseMemHandle, DeviceAddress)                                             \
  FUNCTION(create_stream, cuStreamCreate, StreamHandle*, unsigned)                                       \
  FUNCTION(query_stream, cuStreamQuery, StreamHandle)                                                    \
  FUNCTION(context_of_stream, cuStreamGetCtx, StreamHandle, Context*)                                    \
  FUNCTION(capture_status, cuStreamIsCapturing, StreamHandle, int*)                                      \
  FUNCTION(swap_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                                   \
  FUNCTION(record_event, cuEventRecord, EventHandle, StreamHandle)                                       \
  FUNCTION(copy, cuMemcpyAsync, DeviceAddress, DeviceAddress, std::size_t, StreamHandle)                 \
  FUNCTION(write_word, cuStreamWriteValue64_v2, StreamHandle, DeviceAddress, std::uint64_t, unsigned)    \
  FUNCTION(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
           unsigned, StreamHandle, void**, void**)

struct Driver {
#define TUTTI_MEMBER(member, symbol, ...) Result (*member)(__VA_ARGS__);
  TUTTI_FOR_EACH_DRIVER_FUNCTION(TUTTI_MEMBER)
#undef TUTTI_MEMBER
};

// Throws TUTTI_UNSUPPORTED if it is missing or too old.
const Driver& driver();
// Also starts it. Throws the same if it has no device to offer.
int device_count();

// `action` completes "cannot ...".
void check(Result result, const char* action);

inline DeviceAddress address_of(const void* pointer) { return reinterpret_cast<DeviceAddress>(pointer); }
// The host may not touch what this points to.
inline std::byte* pointer_to(DeviceAddress address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tutti::core::cuda
