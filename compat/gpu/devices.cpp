#include <algorithm>
#include <bit>
#include <set>
#include <thread>

#include "gpu/common.hpp"
#include "kernel/grid.hpp"
#include "kernel/stacks.hpp"
#include "kernel/symbols.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;

namespace {

#ifdef TUTTI_API_IS_HIP
using Properties = hipDeviceProp_t;
using Attribute = hipDeviceAttribute_t;
using Limit = hipLimit_t;
constexpr int kVersion = HIP_VERSION;
#else
using Properties = cudaDeviceProp;
using Attribute = cudaDeviceAttr;
using Limit = cudaLimit;
constexpr int kVersion = CUDART_VERSION;
#endif

// Programs choose their types by the version, and 9.0 has them all. They divide by the rates and sizes that
// mean nothing here, so those are not 0.
Properties properties_of(Device device) {
  Properties all{};
  std::ranges::copy("Tutti host device", all.name);
  std::ranges::copy("host", all.gcnArchName);
  fmt::format_to(all.uuid.bytes, "Tutti{:011}", device.physical);
  all.totalGlobalMem = total_memory();
  all.totalConstMem = 64 << 10;
  all.memPitch = INT_MAX;
  all.textureAlignment = 256;
  all.sharedMemPerBlock = 48 << 10;
  all.sharedMemPerBlockOptin = all.sharedMemPerMultiprocessor = kernel::kMostSharedBytes;
  all.major = 9;
  all.multiProcessorCount = static_cast<int>(std::thread::hardware_concurrency());
  all.warpSize = tutti_compat::warpSize;
  all.maxThreadsPerBlock = all.maxThreadsPerMultiProcessor = kernel::kMostThreads;
  all.maxBlocksPerMultiProcessor = 1;
  std::ranges::copy(std::bit_cast<std::array<int, 3>>(kernel::kLargestBlock), all.maxThreadsDim);
  std::ranges::copy(std::bit_cast<std::array<int, 3>>(kernel::kLargestGrid), all.maxGridSize);
  all.regsPerBlock = all.regsPerMultiprocessor = 64 << 10;
  all.pciBusID = device.physical % 256;
  all.pciDomainID = device.physical / 256;
  all.clockRate = all.memoryClockRate = 1'000'000;
  all.memoryBusWidth = 64;
  all.l2CacheSize = 1 << 20;
  all.unifiedAddressing = all.managedMemory = all.canMapHostMemory = all.concurrentManagedAccess = 1;
  all.concurrentKernels = all.cooperativeLaunch = all.asyncEngineCount = all.deviceOverlap = 1;
  return all;
}

int attribute_of(const Properties& properties, Attribute attribute) {
  switch (static_cast<int>(attribute)) {
#define TUTTI_GPU_ATTRIBUTE(name, value, member) \
  case (value):                                  \
    return static_cast<int>(properties.member);
#include <tutti_compat/gpu_attributes.h>
#undef TUTTI_GPU_ATTRIBUTE
    default: break;
  }
  fail(Fault::bad_value, "the attribute {} is unknown here", static_cast<int>(attribute));
}

void copy_text(const std::string& value, char* text, int capacity) {
  if (capacity < 1)
    fail(Fault::bad_value, "the capacity is {}; the text needs {} bytes", capacity, value.size() + 1);
  text[value.copy(&require(text, "text"), capacity - 1)] = '\0';
}

// All devices can reach all memory. Returns false if the access was in that state already.
bool set_peer_access(int peer, bool enabled) {
  static auto* const mutex = new ForkSafeMutex;
  static auto* const pairs = new std::set<std::pair<int, int>>;
  const std::pair pair(current_device(kVendor).physical, device_at(kVendor, peer).physical);
  if (pair.first == pair.second) fail(Fault::bad_device, "device {} is the current one; name another", peer);
  const std::lock_guard lock(*mutex);
  return enabled ? pairs->insert(pair).second : pairs->erase(pair) != 0;
}

}  // namespace

Status GPU(RuntimeGetVersion)(int* version) {
  return guard([&] { require(version, "version") = kVersion; });
}

Status GPU(DriverGetVersion)(int* version) { return GPU(RuntimeGetVersion)(version); }

Status GPU(GetDeviceCount)(int* count) {
  return guard([&] {
    require(count, "count") = 0;
    *count = device_count(kVendor);
  });
}

Status GPU(SetDevice)(int device) {
  return guard([&] { chosen_device(kVendor) = device_at(kVendor, device); });
}

// They say how a thread waits, which TUTTI_WAIT does here.
Status GPU(SetDeviceFlags)(unsigned /*flags*/) {
  return guard([] { current_device(kVendor); });
}

Status GPU(GetDevice)(int* device) {
  return guard([&] { require(device, "device") = current_device(kVendor).ordinal; });
}

Status GPU(GetDeviceProperties)(Properties* properties, int device) {
  return guard([&] { require(properties, "properties") = properties_of(device_at(kVendor, device)); });
}

Status GPU(DeviceGetAttribute)(int* value, Attribute attribute, int device) {
  return guard(
      [&] { require(value, "value") = attribute_of(properties_of(device_at(kVendor, device)), attribute); });
}

Status GPU(DeviceGetPCIBusId)(char* text, int capacity, int device) {
  return guard([&] {
    const Properties properties = properties_of(device_at(kVendor, device));
    copy_text(fmt::format("{:04X}:{:02X}:00.0", properties.pciDomainID, properties.pciBusID), text, capacity);
  });
}

Status GPU(DeviceCanAccessPeer)(int* can, int device, int peer) {
  return guard([&] {
    require(can, "can") = device_at(kVendor, device).physical != device_at(kVendor, peer).physical ? 1 : 0;
  });
}

Status GPU(DeviceGetP2PAttribute)(int* value, GPU(DeviceP2PAttr) attribute, int device, int peer) {
  const Status status = GPU(DeviceCanAccessPeer)(value, device, peer);
  if (status == GPU(Success) && attribute == GPU(DevP2PAttrPerformanceRank)) *value = 0;
  return status;
}

Status GPU(DeviceEnablePeerAccess)(int peer, unsigned /*flags*/) {
  bool changed = true;
  const Status status = guard([&] { changed = set_peer_access(peer, true); });
  return changed ? status : remember(GPU(ErrorPeerAccessAlreadyEnabled));
}

Status GPU(DeviceDisablePeerAccess)(int peer) {
  bool changed = true;
  const Status status = guard([&] { changed = set_peer_access(peer, false); });
  return changed ? status : remember(GPU(ErrorPeerAccessNotEnabled));
}

Status GPU(DeviceGetStreamPriorityRange)(int* least, int* greatest) {
  for (int* priority : {least, greatest})
    if (priority != nullptr) *priority = 0;
  return GPU(Success);
}

Status GPU(DeviceSynchronize)() {
  return guard([] {
    Capture::forbid_on_this_thread("wait for the device");
    synchronize_device(current_device(kVendor));
  });
}

Status GPU(DeviceReset)() {
  return guard([] {
    release_when_unused(remove_blocks_of(current_device(kVendor)));
    synchronize_device(current_device(kVendor));
    kernel::reset_symbols(current_device(kVendor));
  });
}

// printf and malloc are the host's own.
Status GPU(DeviceGetLimit)(size_t* value, Limit limit) {
  return guard(
      [&] { require(value, "value") = limit == GPU(LimitStackSize) ? kernel::kLocalBytes : total_memory(); });
}

Status GPU(DeviceSetLimit)(Limit limit, size_t value) {
  return guard([&] {
    if (limit == GPU(LimitStackSize) && value > kernel::kLocalBytes)
      fail(Fault::bad_value, "the stack is to have {} bytes; the most is {}", value, kernel::kLocalBytes);
  });
}

// There are neither caches to divide nor a profiler.
Status GPU(DeviceSetCacheConfig)(GPU(FuncCache) /*preference*/) { return GPU(Success); }
Status GPU(ProfilerStart)() { return GPU(Success); }
Status GPU(ProfilerStop)() { return GPU(Success); }

#ifdef TUTTI_API_IS_HIP
Status hipDeviceGetName(char* text, int capacity, int device) {
  return guard([&] { copy_text(properties_of(device_at(kVendor, device)).name, text, capacity); });
}

Status hipDeviceGet(int* device, int ordinal) {
  return guard([&] { require(device, "device") = device_at(kVendor, ordinal).ordinal; });
}

Status hipInit(unsigned /*flags*/) {
  return guard([] { device_count(kVendor); });
}
#endif
