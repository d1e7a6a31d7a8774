#include "runtime/window_table.hpp"

#include "base/error.hpp"

namespace tutti::core {

Window* WindowTable::add(Window window) {
  const std::lock_guard lock(mutex_);
  window.id = ++last_id_;
  return &windows_.emplace_back(std::move(window));
}

void WindowTable::remove(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  windows_.remove_if([&](const Window& window) { return window.id == id; });
}

std::uint64_t WindowTable::id_of(const Window* window) const {
  const std::lock_guard lock(mutex_);
  for (const Window& known : windows_)
    if (&known == window) return known.id;
  fail(TUTTI_INVALID_ARGUMENT, "the window is not registered with this communicator");
}

std::optional<WindowAddress> WindowTable::locate(int rank, const Layout& layout) const {
  if (layout.reach == 0) return WindowAddress{};
  for (const Window& window : windows_) {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(layout.base) -
                                  reinterpret_cast<std::uintptr_t>(window.views[rank].base);
    if (offset <= window.bytes && layout.reach <= window.bytes - offset)
      return WindowAddress{window.id, offset};
  }
  return std::nullopt;
}

std::byte* WindowTable::resolve(int rank, WindowAddress address) const {
  for (const Window& window : windows_)
    if (window.id == address.window && window.views[rank].mapping)
      return window.views[rank].base + address.offset;
  return nullptr;
}

}  // namespace tutti::core
