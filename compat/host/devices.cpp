#include "host/devices.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include "host/failure.hpp"

namespace tutti::compat {
namespace {

constexpr int kDefaultDevices = 8;

struct View {
  std::vector<int> devices;
  // Why these and no more.
  std::string reason;
};

std::optional<int> number_in(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

View all_devices() {
  const char* const text = std::getenv("TUTTI_HOST_DEVICES");
  const int count = text == nullptr || *text == '\0' ? kDefaultDevices : number_in(text).value_or(0);
  if (count < 1 || count > kMostDevices)
    fail(Fault::no_device, "TUTTI_HOST_DEVICES is '{}'; it must be 1 to {}", text, kMostDevices);
  View view{std::vector<int>(count), fmt::format("TUTTI_HOST_DEVICES is {}", count)};
  std::iota(view.devices.begin(), view.devices.end(), 0);
  return view;
}

// As with the vendors, the list ends at its first entry that names no further device.
View narrowed(const View& all, const char* variable) {
  const char* const text = std::getenv(variable);
  if (text == nullptr) return all;
  View view{{}, fmt::format("{} and {} is '{}'", all.reason, variable, text)};
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    const int index = number_in(entry).value_or(-1);
    if (index < 0 || index >= std::ssize(all.devices) ||
        std::ranges::count(view.devices, all.devices[index]) != 0)
      break;
    view.devices.push_back(all.devices[index]);
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
  }
  return view;
}

const View& view_of(Vendor vendor) {
  static const auto* const views =
      new std::array{narrowed(all_devices(), "CUDA_VISIBLE_DEVICES"),
                     narrowed(narrowed(all_devices(), "ROCR_VISIBLE_DEVICES"),
                              std::getenv("HIP_VISIBLE_DEVICES") != nullptr ? "HIP_VISIBLE_DEVICES"
                                                                            : "CUDA_VISIBLE_DEVICES"),
                     narrowed(all_devices(), "ASCEND_RT_VISIBLE_DEVICES")};
  const View& view = (*views)[static_cast<std::size_t>(vendor)];
  if (view.devices.empty()) fail(Fault::no_device, "no device is visible, since {}", view.reason);
  return view;
}

}  // namespace

int device_count(Vendor vendor) { return static_cast<int>(view_of(vendor).devices.size()); }

Device device_at(Vendor vendor, int ordinal) {
  const View& view = view_of(vendor);
  if (ordinal < 0 || ordinal >= std::ssize(view.devices))
    fail(Fault::bad_device, "there is no device {}; it must be 0 to {}, since {}", ordinal,
         view.devices.size() - 1, view.reason);
  return {ordinal, view.devices[ordinal]};
}

std::optional<Device>& chosen_device(Vendor vendor) {
  thread_local std::array<std::optional<Device>, 3> chosen;
  return chosen[static_cast<std::size_t>(vendor)];
}

std::optional<Device>& served_device() {
  thread_local std::optional<Device> served;
  return served;
}

Device current_device(Vendor vendor) {
  const std::optional<Device> chosen = chosen_device(vendor);
  return chosen ? *chosen : device_at(vendor, 0);
}

}  // namespace tutti::compat
