#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "base/numbers.hpp"

namespace tutti::core {

// For an object that is made and freed over and over, perhaps on different threads. The block that was freed
// last waits for the next.
template <class T>
class RecyclingAllocator {
 public:
  using value_type = T;

  // Users at different addresses seldom share a block, or the line that holds it.
  explicit RecyclingAllocator(const void* user)
      : index_(mix(0, reinterpret_cast<std::uintptr_t>(user)) >> (64 - kIndexBits)) {}
  template <class Other>
  RecyclingAllocator(RecyclingAllocator<Other> other) : index_(other.index()) {}  // NOLINT(*-explicit-*)

  T* allocate(std::size_t count) const {
    T* const kept = count == 1 ? keep(nullptr) : nullptr;
    return kept != nullptr ? kept : std::allocator<T>().allocate(count);
  }
  void deallocate(T* block, std::size_t count) const {
    if (T* const unwanted = count == 1 ? keep(block) : block) std::allocator<T>().deallocate(unwanted, count);
  }

  std::size_t index() const { return index_; }
  bool operator==(const RecyclingAllocator& /*other*/) const { return true; }

 private:
  static constexpr int kIndexBits = 6;
  struct alignas(kCacheLine) Kept {
    std::atomic<T*> block;
  };

  T* keep(T* block) const {
    static constinit std::array<Kept, std::size_t{1} << kIndexBits> kept{};
    return kept[index_].block.exchange(block, std::memory_order_acq_rel);
  }

  std::size_t index_;
};

}  // namespace tutti::core
