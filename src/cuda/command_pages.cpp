#include "cuda/command_pages.hpp"

#include "cuda/driver.hpp"
#include "net/secret.hpp"

namespace tutti::core::cuda {

CommandPages::CommandPages() : steps_(random_word()) {
  constexpr std::size_t kLinks = kPages / kLeastPerFeed;
  void* pinned = nullptr;
  check(driver().allocate_pinned(&pinned, kPages * sizeof(Page), kPortableAndMapped), "pin host memory");
  DeviceAddress links = 0;
  check(driver().allocate(&links, kLinks * sizeof(BlockLink)), "allocate memory on the GPU");
  for (Page& page : std::span(static_cast<Page*>(pinned), kPages)) idle_.push_back(&page);
  for (BlockLink& link : std::span(reinterpret_cast<BlockLink*>(pointer_to(links)), kLinks))
    idle_links_.push_back(&link);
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

BlockLink* CommandPages::take_link() noexcept {
  const std::lock_guard lock(mutex_);
  BlockLink* const link = idle_links_.back();
  idle_links_.pop_back();
  return link;
}

void CommandPages::give_back(BlockLink* link) noexcept {
  const std::lock_guard lock(mutex_);
  idle_links_.push_back(link);
}

}  // namespace tutti::core::cuda
