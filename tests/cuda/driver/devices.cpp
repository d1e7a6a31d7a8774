#include <array>
#include <cstdlib>
#include <vector>

#include "cuda/per_process.hpp"
#include "fake.hpp"
#include "host/devices.hpp"

namespace tutti::fake {
namespace {

constexpr int kMostFakeDevices = 64;

struct Devices {
  Devices() {
    for (int ordinal = 0; ordinal < kMostFakeDevices; ++ordinal) all[ordinal].ordinal = ordinal;
  }
  std::array<Device, kMostFakeDevices> all;
};

// Plain data, since a thread's destructors still call the driver.
struct ContextStack {
  std::array<Device*, 16> devices{};
  std::size_t top = 0;
};
thread_local ContextStack contexts;

int count_devices() {
  try {
    return std::min(compat::device_count(compat::Vendor::cuda), kMostFakeDevices);
  } catch (const std::exception&) {
    return 0;
  }
}

void require_device(int ordinal) {
  require(ordinal >= 0 && ordinal < count_devices(), Refusal::invalid_device);
}

}  // namespace

bool is_set(std::string_view word) {
  const char* const words = std::getenv("FAKE_CUDA");
  return words != nullptr && std::string_view(words).find(word) != std::string_view::npos;
}

Device& current_device() {
  Device* const device = contexts.devices[contexts.top];
  require(device != nullptr, Refusal::invalid_context);
  require(!device->has_crashed, Refusal::illegal_address);
  return *device;
}

test::Usage* fake_cuda_usage() { return &of_this_process<test::Usage>(); }

Result cuInit(unsigned /*flags*/) {
  return answer([] { require(count_devices() != 0, Refusal::no_device); });
}

Result cuGetErrorString(Result result, const char** text) {
  *text =
      static_cast<Refusal>(result) == Refusal::illegal_address ? "an illegal address" : "refused by the fake";
  return Result::success;
}

Result cuDeviceGetCount(int* count) {
  return answer([&] { *count = count_devices(); });
}

Result cuDeviceGet(int* device, int ordinal) {
  return answer([&] { require_device(*device = ordinal); });
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return answer([&] {
    require_device(device);
    require(attribute == kMultiprocessorCount || attribute == kHasWordOperations || attribute == kHasPools,
            Refusal::invalid_value);
    *value = attribute == kMultiprocessorCount              ? kMultiprocessors
             : attribute == kHasPools && is_set("no_pools") ? 0
                                                            : 1;
  });
}

Result cuDeviceGetUuid_v2(Uuid* uuid, int device) {
  return answer([&] {
    require_device(device);
    *uuid = {{'f', 'a', 'k', 'e', static_cast<char>(device)}};
  });
}

Result cuDevicePrimaryCtxRetain(Context* context, int device) {
  return answer([&] {
    require_device(device);
    *context = reinterpret_cast<Context>(&of_this_process<Devices>().all[device]);
  });
}

Result cuCtxPushCurrent_v2(Context context) {
  return answer([&] { contexts.devices.at(++contexts.top) = reinterpret_cast<Device*>(context); });
}

Result cuCtxPopCurrent_v2(Context* context) {
  return answer([&] {
    require(contexts.top != 0, Refusal::invalid_context);
    *context = reinterpret_cast<Context>(contexts.devices[contexts.top--]);
  });
}

Result cuCtxSetCurrent(Context context) {
  contexts.devices[contexts.top] = reinterpret_cast<Device*>(context);
  return Result::success;
}

Result cuCtxGetDevice(int* device) {
  return answer([&] { *device = current_device().ordinal; });
}

Result cuCtxEnablePeerAccess(Context peer, unsigned /*flags*/) {
  return answer([&] {
    const int ordinal = reinterpret_cast<Device*>(peer)->ordinal;
    require(ordinal != current_device().ordinal, Refusal::invalid_device);
    require(!is_set("no_peers"), Refusal::no_peer_access);
    const std::uint64_t bit = std::uint64_t{1} << ordinal;
    require((current_device().peers.fetch_or(bit) & bit) == 0, Refusal::peer_access_already_enabled);
  });
}

}  // namespace tutti::fake
