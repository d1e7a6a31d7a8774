#include <set>
#include <thread>

#include "gpu/common.hpp"
#include "host/memory.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;

namespace {

#ifdef TUTTI_API_IS_HIP
using Properties = hipDeviceProp_t;
using Attribute = hipDeviceAttribute_t;
#define GPU_ATTRIBUTE(name) hipDeviceAttribute##name
constexpr Attribute kProcessorCount = hipDeviceAttributeMultiprocessorCount;
constexpr int kVersion = HIP_VERSION;
constexpr int kWarpSize = 64;
#else
using Properties = cudaDeviceProp;
using Attribute = cudaDeviceAttr;
#define GPU_ATTRIBUTE(name) cudaDevAttr##name
constexpr Attribute kProcessorCount = cudaDevAttrMultiProcessorCount;
constexpr int kVersion = CUDART_VERSION;
constexpr int kWarpSize = 32;
#endif

// Programs choose their types by the version, and 9.0 has them all.
Properties properties_of(Device device) {
  return {.name = "Tutti host device",
          .gcnArchName = "host",
          .totalGlobalMem = total_memory(),
          .sharedMemPerBlock = 48 << 10,
          .major = 9,
          .minor = 0,
          .multiProcessorCount = static_cast<int>(std::thread::hardware_concurrency()),
          .maxThreadsPerBlock = 1024,
          .warpSize = kWarpSize,
          .pciBusID = device.physical % 256,
          .pciDeviceID = 0,
          .pciDomainID = device.physical / 256,
          .clockRate = 0,
          .unifiedAddressing = 1,
          .managedMemory = 1,
          .canMapHostMemory = 1};
}

int attribute_of(const Properties& properties, Attribute attribute) {
  switch (attribute) {
    case GPU_ATTRIBUTE(MaxThreadsPerBlock): return properties.maxThreadsPerBlock;
    case GPU_ATTRIBUTE(WarpSize): return properties.warpSize;
    case kProcessorCount: return properties.multiProcessorCount;
    case GPU_ATTRIBUTE(PciBusId): return properties.pciBusID;
    case GPU_ATTRIBUTE(PciDeviceId): return properties.pciDeviceID;
    case GPU_ATTRIBUTE(ComputeCapabilityMajor): return properties.major;
    case GPU_ATTRIBUTE(ComputeCapabilityMinor): return properties.minor;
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
  });
}

#ifdef TUTTI_API_IS_HIP
Status hipDeviceGetName(char* text, int capacity, int device) {
  return guard([&] { copy_text(properties_of(device_at(kVendor, device)).name, text, capacity); });
}

Status hipInit(unsigned /*flags*/) {
  return guard([] { device_count(kVendor); });
}
#endif
