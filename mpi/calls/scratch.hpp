#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace tutti::mpi {

// Uninitialised memory for one call, on the stack if it is short.
class Scratch {
 public:
  Scratch() {}  // NOLINT(*-member-init, *-equals-default)
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::byte* allocate(std::size_t bytes) {
    if (bytes <= stack_.size()) return stack_.data();
    heap_ = std::make_unique_for_overwrite<std::byte[]>(bytes);  // NOLINT(*-avoid-c-arrays)
    return heap_.get();
  }

 private:
  alignas(std::max_align_t) std::array<std::byte, 512> stack_;
  std::unique_ptr<std::byte[]> heap_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace tutti::mpi
