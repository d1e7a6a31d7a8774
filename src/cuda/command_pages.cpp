#include "cuda/command_pages.hpp"

#include "cuda/driver.hpp"
#include "net/secret.hpp"

namespace tutti::core::cuda {

CommandPages::CommandPages() : start_(random_word()) {
  void* pinned = nullptr;
  check(driver().allocate_pinned(&pinned, kPages * sizeof(Page), kPortableAndMapped), "pin host memory");
  first_ = static_cast<Page*>(pinned);
  DeviceAddress words = 0;
  check(driver().allocate(&words, kPages * kMostBlocks * sizeof *arrivals_), "allocate memory on the GPU");
  arrivals_ = reinterpret_cast<std::uint64_t*>(pointer_to(words));
  idle_.reserve(kPages);
  for (Page& page : std::span(first_, kPages)) idle_.push_back(&page);
}

std::vector<Page*> CommandPages::take(std::size_t count, std::size_t reserve) {
  const std::lock_guard lock(mutex_);
  if (idle_.size() < count + reserve) return {};
  std::vector<Page*> taken(idle_.end() - static_cast<std::ptrdiff_t>(count), idle_.end());
  idle_.resize(idle_.size() - count);
  return taken;
}

void CommandPages::give_back(Page* page) noexcept {
  const std::lock_guard lock(mutex_);
  idle_.push_back(page);
}

}  // namespace tutti::core::cuda
