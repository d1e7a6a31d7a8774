#include "rma/window_table.hpp"

#include "base/error.hpp"

namespace tutti::core {

void WindowTable::add(std::shared_ptr<Window> window) {
  const std::lock_guard lock(mutex_);
  windows_.push_back(std::move(window));
}

void WindowTable::remove(const Window& window) {
  const std::lock_guard lock(mutex_);
  std::erase_if(windows_, [&](const auto& known) { return known.get() == &window; });
}

std::shared_ptr<const Window> WindowTable::find(const Window* window) const {
  const std::lock_guard lock(mutex_);
  for (const auto& known : windows_)
    if (known.get() == window) return known;
  fail(TUTTI_INVALID_ARGUMENT, "the window is not registered with this communicator");
}

std::optional<WindowAddress> WindowTable::locate(int rank, const Layout& layout) const {
  if (layout.reach == 0) return WindowAddress{};
  for (const auto& window : windows_) {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(layout.base) -
                                  reinterpret_cast<std::uintptr_t>(window->views[rank].base);
    if (offset <= window->bytes && layout.reach <= window->bytes - offset)
      return WindowAddress{window->id, offset};
  }
  return std::nullopt;
}

std::byte* WindowTable::resolve(int rank, WindowAddress address) const {
  for (const auto& window : windows_)
    if (window->id == address.window && window->views[rank].mapping)
      return window->views[rank].base + address.offset;
  return nullptr;
}

}  // namespace tutti::core
