#include "cuda/memory.hpp"

#include <bit>

#include "base/numbers.hpp"
#include "cuda/per_process.hpp"

namespace tutti::core::cuda {
namespace {

// Smaller blocks are cut from slabs of this size, which are kept for good.
constexpr std::size_t kSlab = 256 * kKiB;

class PinnedPool {
 public:
  std::byte* take(Gpu& gpu, std::size_t size) {
    if (std::byte* const block = take_idle(size)) return block;
    void* memory = nullptr;
    check(driver().allocate_pinned(&memory, std::max(size, kSlab), kPortableAndMapped), "pin host memory");
    auto* const first = static_cast<std::byte*>(memory);
    for (std::size_t offset = size; offset < kSlab; offset += size) give_back(first + offset, size);
    if (size > kSlab) gpu.defer([this, size] { return free_one(size); });
    return first;
  }

  void give_back(std::byte* block, std::size_t size) {
    const std::lock_guard lock(mutex_);
    idle_[size].push_back(block);
  }

 private:
  std::byte* take_idle(std::size_t size) {
    const std::lock_guard lock(mutex_);
    std::vector<std::byte*>& blocks = idle_[size];
    if (blocks.empty()) return nullptr;
    std::byte* const block = blocks.back();
    blocks.pop_back();
    return block;
  }

  bool free_one(std::size_t size) {
    std::byte* const block = take_idle(size);
    if (block != nullptr) driver().free_pinned(block);
    return block != nullptr;
  }

  std::mutex mutex_;
  std::map<std::size_t, std::vector<std::byte*>> idle_;
};

bool is_reachable(const void* pointer) {
  DeviceAddress address = 0;
  return driver().pointer_attribute(&address, kPointerOnDevice, address_of(pointer)) == Result::success &&
         address == address_of(pointer);
}

}  // namespace

Memory allocate_on_device(Gpu& gpu, std::size_t bytes, std::function<bool()> is_unused) {
  DeviceAddress address = 0;
  Result result = driver().allocate(&address, bytes);
  if (result == Result::out_of_memory) {
    gpu.sweep();
    result = driver().allocate(&address, bytes);
  }
  check(result, fmt::format("allocate {} bytes on GPU {}", bytes, gpu.ordinal()).c_str());
  const auto release = [address, is_unused = std::move(is_unused)] {
    if (is_unused && !is_unused()) return false;
    driver().free(address);
    return true;
  };
  return {pointer_to(address), [&gpu, release](std::byte*) { gpu.defer(release); }};
}

Memory borrow_pinned(Gpu& gpu, std::size_t bytes) {
  const std::size_t size = std::bit_ceil(std::max(bytes, kLinePair));
  PinnedPool& pool = of_this_process<PinnedPool>();
  return {pool.take(gpu, size), [&pool, size](std::byte* block) { pool.give_back(block, size); }};
}

Memory pin(Gpu& gpu, std::span<std::byte> memory, std::shared_ptr<const void> owner) {
  if (const auto [lock, holders] = lock_table<void*, int>(); holders[memory.data()]++ == 0) {
    const Result result = driver().pin(memory.data(), memory.size(), kPortableAndMapped);
    if (result != Result::success) holders.erase(memory.data());
    check(result, "pin shared memory");
  }
  const auto release = [memory, owner = std::move(owner)] {
    const auto [lock, holders] = lock_table<void*, int>();
    if (--holders[memory.data()] != 0) return true;
    holders.erase(memory.data());
    driver().unpin(memory.data());
    return true;
  };
  Memory held(memory.data(), [&gpu, release](std::byte*) { gpu.defer(release); });
  DeviceAddress address = 0;
  check(driver().address_of_pinned(&address, memory.data(), 0), "map shared memory on the GPU");
  return {std::move(held), pointer_to(address)};
}

void* allocate_for_program(Gpu& gpu, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const Gpu::Scope scope(gpu);
  const Memory memory = allocate_on_device(gpu, bytes);
  return lock_table<void*, Memory>().second.emplace(memory.get(), memory).first->first;
}

void free_for_program(void* memory) {
  if (lock_table<void*, Memory>().second.erase(memory) == 0)
    fail(TUTTI_INVALID_ARGUMENT, "the memory was freed already, or is not from tutti_cuda_alloc");
  Gpu::sweep_all();
}

bool needs_fetching(const void* pointer) {
  unsigned kind = 0;
  return is_reachable(pointer) ||
         (driver().pointer_attribute(&kind, kKindOfMemory, address_of(pointer)) == Result::success &&
          kind == kDeviceMemory);
}

void require_reachable(const Gpu& gpu, const void* buffer, std::size_t bytes, const char* name) {
  if (bytes == 0) return;
  if (!is_reachable(buffer))
    fail(TUTTI_INVALID_ARGUMENT,
         "`{}` is not memory that GPU {} can reach; on a CUDA stream, pass device, managed or pinned memory",
         name, gpu.ordinal());
  if (!is_reachable(static_cast<const std::byte*>(buffer) + bytes - 1))
    fail(TUTTI_INVALID_ARGUMENT, "`{}` ends before the {} bytes that the call needs; correct the count", name,
         bytes);
}

}  // namespace tutti::core::cuda
