// Memory that a GPU can reach. Any thread may drop it, which calls no function of CUDA.
#pragma once

#include <span>

#include "cuda/gpu.hpp"

namespace tutti::core::cuda {

using Memory = std::shared_ptr<std::byte>;

// These need the GPU's Scope.

// It is freed at the first sweep at which nobody holds it and `is_unused`, if given, agrees.
Memory allocate_on_device(Gpu& gpu, std::size_t bytes, std::function<bool()> is_unused = {});
// Host memory with the same address on every GPU. Pinning is slow, so it comes from a pool.
Memory borrow_pinned(Gpu& gpu, std::size_t bytes);
// Pins host memory that `owner` keeps mapped, and gives its address on the GPU. Ranks in one process may all
// do so.
Memory pin(Gpu& gpu, std::span<std::byte> memory, std::shared_ptr<const void> owner);

// These two need no Scope. The memory is freed at once, for which CUDA may wait for all streams.
void* allocate_for_program(Gpu& gpu, std::size_t bytes);
void free_for_program(void* memory);

// Whether a stream may write there, or the host cannot read it.
bool needs_fetching(const void* pointer);
// Refuses a buffer whose first or last byte the GPU cannot reach.
void require_reachable(const Gpu& gpu, const void* buffer, std::size_t bytes, const char* name);

}  // namespace tutti::core::cuda
