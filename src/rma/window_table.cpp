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

}  // namespace tutti::core
