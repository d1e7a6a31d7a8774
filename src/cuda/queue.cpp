#include "cuda/queue.hpp"

#include <algorithm>

#include "cuda/kernels/jobs.hpp"

namespace tutti::core::cuda {
namespace {

// A multiprocessor holds 2048 threads, and memory is saturated only when it is nearly full.
constexpr std::size_t kBlocksPerMultiprocessor = 2048 / kThreadsPerBlock;

}  // namespace

void Queue::require_usable() const {
  int status = 0;
  const Result result = driver().capture_status(stream, &status);
  if (result == Result::capture_implied || (result == Result::success && status != 0))
    fail(TUTTI_UNSUPPORTED,
         "the CUDA stream is being captured, and a graph could not replay this call; make the call outside "
         "the capture");
  Context context = nullptr;
  if (result != Result::success || driver().context_of_stream(stream, &context) != Result::success ||
      context != gpu->context()) {
    gpu->check_for_faults();
    fail(
        TUTTI_INVALID_ARGUMENT,
        "the CUDA stream does not belong to the primary context of GPU {}; create it after cudaSetDevice({})",
        gpu->ordinal(), gpu->ordinal());
  }
}

void Queue::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes != 0 && to != from)
    check(driver().copy(address_of(to), address_of(from), bytes, stream), "copy on the GPU");
}

void Queue::write(const void* word, std::uint64_t value) const {
  check(driver().write_word(stream, address_of(word), value, 0), "signal from a CUDA stream");
}

DeviceAddress Queue::allocate(std::size_t bytes) const {
  DeviceAddress address = 0;
  if (bytes != 0)
    check(driver().allocate_from_pool(&address, bytes, gpu->pool(), stream), "allocate memory on the GPU");
  return address;
}

void Queue::launch(Function kernel, const void* job, std::size_t blocks) const {
  if (blocks == 0) return;
  const auto grid =
      static_cast<unsigned>(std::min(blocks, gpu->multiprocessors() * kBlocksPerMultiprocessor));
  void* argument = const_cast<void*>(job);
  check(driver().launch(kernel, grid, 1, 1, kThreadsPerBlock, 1, 1, 0, stream, &argument, nullptr),
        "launch a kernel");
}

PooledMemory::PooledMemory(const Queue& queue, std::size_t bytes)
    : queue_(queue), address_(queue.allocate(bytes)) {}

PooledMemory::~PooledMemory() {
  if (address_ == 0) return;
  try {
    const Gpu::Scope scope(*queue_.gpu);
    driver().free_in_order(address_, queue_.stream);
  } catch (...) {
    // CUDA has shut down, and has taken the memory with it.
  }
}

}  // namespace tutti::core::cuda
