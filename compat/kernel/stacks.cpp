#include "kernel/stacks.hpp"

#include <sys/mman.h>

#include "host/failure.hpp"
#include "host/fork.hpp"

extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                                        std::size_t);

namespace tutti::compat::kernel {
namespace {

using Stack = boost::context::stack_context;

// The rest is for printf, and for the offset of the top.
constexpr std::size_t kStackBytes = kLocalBytes + (128 << 10);
constexpr std::size_t kGuardBytes = 64 << 10;
// A guard costs two of the 65,530 mappings that Linux allows a process.
constexpr std::size_t kMostGuarded = 16384;

struct SpareStacks {
  ForkSafeMutex mutex;
  std::vector<Stack> list;
  std::size_t made = 0;
};

SpareStacks& spare_stacks() {
  static auto* const spare = new SpareStacks;
  return *spare;
}

Stack borrow_stack() {
  SpareStacks& spare = spare_stacks();
  const std::lock_guard lock(spare.mutex);
  Stack stack;
  if (!spare.list.empty()) {
    stack = spare.list.back();
    spare.list.pop_back();
    return stack;
  }
  void* const pages = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (pages == MAP_FAILED)
    fail(Fault::no_memory, "there is no room for the stacks of more than {} waiting threads", spare.made);
  madvise(pages, kGuardBytes + kStackBytes, MADV_NOHUGEPAGE);
  if (spare.made < kMostGuarded) mprotect(pages, kGuardBytes, PROT_NONE);
  // Tops that are aligned alike would all fall into the same few sets of the cache.
  stack.size = kStackBytes - spare.made++ % 128 * 512;
  stack.sp = static_cast<std::byte*>(pages) + kGuardBytes + stack.size;
  return stack;
}

}  // namespace

Stacks::~Stacks() {
  // The frames of a failed kernel never return, so a sanitizer would keep their marks.
  if (free_.size() != all_.size() && __asan_unpoison_memory_region != nullptr)
    for (const Stack& stack : all_)
      __asan_unpoison_memory_region(static_cast<std::byte*>(stack.sp) - stack.size, stack.size);
  const std::lock_guard lock(spare_stacks().mutex);
  spare_stacks().list.insert(spare_stacks().list.end(), all_.begin(), all_.end());
}

Stack Stacks::take() {
  if (free_.empty()) return all_.emplace_back(borrow_stack());
  const Stack stack = free_.back();
  free_.pop_back();
  return stack;
}

}  // namespace tutti::compat::kernel
