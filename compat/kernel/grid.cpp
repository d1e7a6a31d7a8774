#include "kernel/grid.hpp"

#include "host/devices.hpp"
#include "kernel/division.hpp"
#include "kernel/worker.hpp"

namespace tutti::compat::kernel {
namespace {

void require_within(const char* kernel, const char* what, dim3 size, dim3 most) {
  if (size.x == 0 || size.y == 0 || size.z == 0 || size.x > most.x || size.y > most.y || size.z > most.z)
    fail(Fault::bad_configuration, "{} has a {} of {} x {} x {}; it must be 1 x 1 x 1 to {} x {} x {}",
         kernel, what, size.x, size.y, size.z, most.x, most.y, most.z);
}

}  // namespace

Launch::Launch(const tutti_compat::Kernel& kernel, const tutti_compat::Configuration& configuration)
    : name(kernel.name),
      run(kernel.run),
      arguments(static_cast<const std::byte*>(kernel.arguments),
                static_cast<const std::byte*>(kernel.arguments) + kernel.argument_bytes),
      grid(configuration.grid),
      block(configuration.block),
      is_cooperative(configuration.is_cooperative) {
  require_within(name, "grid", grid, kLargestGrid);
  require_within(name, "block", block, kLargestBlock);
  if (volume(block) > kMostThreads)
    fail(Fault::bad_configuration, "{} has {} threads in a block; the most is {}", name, volume(block),
         kMostThreads);
  if (configuration.shared_bytes > kMostSharedBytes)
    fail(Fault::bad_value, "{} asks for {} bytes of shared memory; the most is {}", name,
         configuration.shared_bytes, kMostSharedBytes);
  if (is_cooperative && volume(grid) > kMostResidentBlocks)
    fail(Fault::grid_too_large, "{} is launched with {} cooperating blocks; the most is {}", name,
         volume(grid), kMostResidentBlocks);
}

Grid::Grid(const Launch& launch) : launch_(launch), blocks_(volume(launch.grid)) {
  if (launch.is_cooperative) barrier_.emplace(blocks_);
}

void Grid::run(const Launch& launch) {
  Grid grid(launch);
  for (std::uint64_t block = 1; launch.is_cooperative && block < grid.blocks_; ++block) grid.add_worker();
  grid.work();
  grid.join_workers();
  if (grid.failure_) throw Failure(*grid.failure_);
}

void Grid::work() {
  try {
    const TolerantDivision division(launch_.name);
    Worker(*this).run();
  } catch (...) {
    fail_with(current_failure());
  }
  if (barrier_) barrier_->arrive_and_drop();
}

std::optional<std::uint64_t> Grid::take_block() {
  // A locked addition would wait for all stores of the block before.
  std::uint64_t block = next_block_.load(std::memory_order_relaxed);
  if (is_shared_.load(std::memory_order_relaxed))
    block = next_block_.fetch_add(1, std::memory_order_relaxed);
  else
    next_block_.store(block + 1, std::memory_order_relaxed);
  return block < blocks_ && !has_failed() ? std::optional(block) : std::nullopt;
}

void Grid::add_worker() {
  try {
    const std::lock_guard lock(mutex_);
    if (!barrier_ && (next_block_.load(std::memory_order_relaxed) >= blocks_ ||
                      workers_.size() + 1 >= kMostResidentBlocks))
      return;
    is_shared_.store(true, std::memory_order_relaxed);
    workers_.emplace_back([this, device = served_device()] {
      served_device() = device;
      work();
    });
  } catch (...) {
    fail_with(current_failure());
    if (barrier_) barrier_->arrive_and_drop();
  }
}

// Those that are still at work may add more.
void Grid::join_workers() {
  std::unique_lock lock(mutex_);
  for (std::size_t index = 0; index < workers_.size(); ++index) {
    std::thread& worker = workers_[index];
    lock.unlock();
    worker.join();
    lock.lock();
  }
}

void Grid::fail_with(const Failure& failure) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = failure;
  has_failed_.store(true, std::memory_order_relaxed);
}

}  // namespace tutti::compat::kernel
