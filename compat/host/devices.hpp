// Virtual devices. Each vendor's API sees some of them, under numbers of its own.
#pragma once

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace tutti::compat {

enum class Vendor : std::uint8_t { cuda, hip, acl };

inline constexpr int kMostDevices = 1024;

struct Device {
  // As the program knows it.
  int ordinal = 0;
  // Among all of TUTTI_HOST_DEVICES.
  int physical = 0;
};

// These three fail if no device is visible.
int device_count(Vendor vendor);
Device device_at(Vendor vendor, int ordinal);
Device current_device(Vendor vendor);

// Empty until this thread has chosen one.
std::optional<Device>& chosen_device(Vendor vendor);
// Empty except on a thread that runs the program's code for a stream.
std::optional<Device>& served_device();

}  // namespace tutti::compat
#pragma GCC visibility pop
