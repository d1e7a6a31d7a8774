#include "acl/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::acl;

namespace {

// A context only names a device.
struct Context {
  Device device;
  bool is_default;
};

Registry<Context>& contexts() {
  static auto* const registry = new Registry<Context>("context", AfterFork::usable);
  return *registry;
}

thread_local aclrtContext current_context = nullptr;

aclrtContext default_context(Device device) {
  struct Making : std::mutex {};
  const std::lock_guard<std::mutex> lock(of_this_process<Making>());
  void* const found = contexts().find_if([&](const Context& context) {
    return context.is_default && context.device.physical == device.physical;
  });
  return found != nullptr ? found : contexts().add(std::make_shared<Context>(Context{device, true}));
}

void enter(aclrtContext context) {
  chosen_device(Vendor::acl) = contexts().find(context)->device;
  current_context = context;
}

void leave() {
  chosen_device(Vendor::acl).reset();
  current_context = nullptr;
}

void require_context() {
  if (current_context == nullptr)
    throw Failure(Fault::not_found, "this thread has no device; call aclrtSetDevice", true);
}

}  // namespace

aclError aclrtGetDeviceCount(uint32_t* count) {
  return guard([&] {
    require(count, "count") = 0;
    *count = device_count(Vendor::acl);
  });
}

aclError aclrtSetDevice(int32_t device) {
  return guard([&] { enter(default_context(device_at(Vendor::acl, device))); });
}

aclError aclrtGetDevice(int32_t* device) {
  return guard([&] {
    require(device, "device");
    require_context();
    *device = own_device().ordinal;
  });
}

// Other threads may still use the device, so its memory stays.
aclError aclrtResetDevice(int32_t device) {
  return guard([&] {
    const Device reset = device_at(Vendor::acl, device);
    if (own_device().physical == reset.physical) leave();
    synchronize_device(reset);
  });
}

aclError aclrtSynchronizeDevice() {
  return guard([] { synchronize_device(own_device()); });
}

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  return guard([&] {
    if (mode != ACL_RT_OVERFLOW_MODE_SATURATION && mode != ACL_RT_OVERFLOW_MODE_INFNAN)
      fail(Fault::bad_value, "the mode is {}; it must be 0 or 1", static_cast<int>(mode));
    if (mode == ACL_RT_OVERFLOW_MODE_SATURATION)
      warn("aclrtSetDeviceSatMode: sums that overflow still become infinite here");
  });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t device) {
  return guard([&] {
    require(context, "context");
    *context = contexts().add(std::make_shared<Context>(Context{device_at(Vendor::acl, device), false}));
    enter(*context);
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return guard([&] {
    if (contexts().find(context)->is_default)
      fail(Fault::misuse, "a device's own context cannot be destroyed; call aclrtResetDevice");
    contexts().take(context);
    if (context == current_context) leave();
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return guard([&] { enter(context); });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return guard([&] {
    require(context, "context") = current_context;
    require_context();
  });
}
