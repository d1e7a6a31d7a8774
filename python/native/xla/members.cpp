#include "members.hpp"

#include <bit>

namespace tutti::python::xla {
namespace {

using Word = std::uintptr_t;

struct DeviceSpan {
  const void* ids;
  std::size_t count;
};

// With a destructor of its own it is built where the caller points, like XLA's result. It is only passed on,
// so its size does not matter.
struct Communicators {
  ~Communicators() {}  // NOLINT(modernize-use-equals-default)
};

// After the key come optional ids, the two words of a span of ranks, and a configuration.
Communicators (*create_in_xla)(void*, const void*, Word, Word, Word, Word) = nullptr;
DeviceSpan (*devices_of_key)(const void*) = nullptr;
bool has_wide_ids = false;
constinit thread_local const void* current_key = nullptr;

struct CurrentKey {
  explicit CurrentKey(const void* key) { current_key = key; }
  CurrentKey(const CurrentKey&) = delete;
  CurrentKey& operator=(const CurrentKey&) = delete;
  ~CurrentKey() { current_key = nullptr; }
};

Communicators create_watched(void* self, const void* key, Word ids, Word ranks, Word count, Word config) {
  const CurrentKey current(key);
  return create_in_xla(self, key, ids, ranks, count, config);
}

template <class Id>
std::vector<int> listed(DeviceSpan devices) {
  const auto* ids = static_cast<const Id*>(devices.ids);
  return {ids, ids + devices.count};
}

}  // namespace

std::uintptr_t watch_members(std::uintptr_t create_communicators, std::uintptr_t devices_of,
                             std::size_t id_bytes) {
  create_in_xla = std::bit_cast<decltype(create_in_xla)>(create_communicators);
  devices_of_key = std::bit_cast<decltype(devices_of_key)>(devices_of);
  has_wide_ids = id_bytes == sizeof(std::int64_t);
  return std::bit_cast<std::uintptr_t>(&create_watched);
}

std::vector<int> devices_of_new_group() {
  if (current_key == nullptr) return {};
  const DeviceSpan devices = devices_of_key(current_key);
  return has_wide_ids ? listed<std::int64_t>(devices) : listed<std::int32_t>(devices);
}

}  // namespace tutti::python::xla
