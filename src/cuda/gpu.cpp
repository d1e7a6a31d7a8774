#include "cuda/gpu.hpp"

#include <dlfcn.h>

#include <bit>
#include <filesystem>

#include "base/types.hpp"
#include "cuda/kernels/jobs.hpp"
#include "cuda/per_process.hpp"

namespace tutti::core::cuda {
namespace {

// Found while the working directory is still the one that a relative name was loaded in.
const std::string kKernelFile = []() noexcept -> std::string {
  Dl_info library{};
  std::error_code ignored;
  if (dladdr(&kKernelFile, &library) == 0) return TUTTI_KERNEL_FILE;
  return std::filesystem::weakly_canonical(library.dli_fname, ignored).parent_path() / TUTTI_KERNEL_FILE;
}();

constexpr std::uint64_t kPoolKeepsBytes = 128 * kMiB;

int attribute_of(int device, int attribute) {
  int value = 0;
  check(driver().device_attribute(&value, attribute, device), "ask about the GPU");
  return value;
}

int handle_of(int ordinal) {
  int device = 0;
  check(driver().device_at(&device, ordinal), "find the GPU");
  return device;
}

}  // namespace

Gpu::Scope::Scope(const Gpu& gpu) {
  check(driver().push_context(gpu.context_), "use the GPU");
  driver().swap_capture_mode(&capture_mode_);
}

Gpu::Scope::~Scope() {  // NOLINT(bugprone-exception-escape): the driver is loaded by now.
  driver().swap_capture_mode(&capture_mode_);
  Context popped = nullptr;
  driver().pop_context(&popped);
}

Gpu& Gpu::at(int ordinal) {
  require_range("the device", ordinal, 0, device_count() - 1);
  const auto [lock, gpus] = lock_table<int, Gpu>();
  return gpus.try_emplace(ordinal, ordinal).first->second;
}

int Gpu::current_ordinal() {
  const int count = device_count();
  int device = 0;
  if (driver().current_device(&device) == Result::success)
    for (int ordinal = 0; ordinal < count; ++ordinal)
      if (handle_of(ordinal) == device) return ordinal;
  return 0;
}

std::uint64_t Gpu::identity_of(int ordinal) {
  require_range("the device", ordinal, 0, device_count() - 1);
  Uuid uuid{};
  check(driver().device_uuid(&uuid, handle_of(ordinal)), "ask about the GPU");
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(uuid);
  return mix(mix(1, halves.front()), halves.back()) | 1;
}

void Gpu::sweep_all() noexcept try {
  auto [lock, gpus] = lock_table<int, Gpu>();
  for (auto& [ordinal, gpu] : gpus) {
    lock.unlock();
    gpu.sweep();
    lock.lock();
  }
} catch (...) {
  // Without memory there was no GPU either.
}

Gpu::Gpu(int ordinal)
    : ordinal_(ordinal),
      multiprocessors_(attribute_of(handle_of(ordinal), kMultiprocessorCount)),
      launches_block_(environment("CUDA_LAUNCH_BLOCKING").find_first_not_of('0') != std::string::npos) {
  const int device = handle_of(ordinal);
  if (attribute_of(device, kHasWordOperations) == 0)
    fail(TUTTI_UNSUPPORTED, "the streams of GPU {} cannot write a 64-bit word; use a newer driver", ordinal);
  check(driver().retain_context(&context_, device), "open the GPU");
  const Scope scope(*this);
  load_kernels();
  check(driver().create_stream(&idle_stream_, kNonBlockingStream), "create a CUDA stream");
  if (attribute_of(device, kHasPools) != 0) create_pool(device);
  pages_ = std::make_unique<CommandPages>();
}

// The default pool gives its memory back at every synchronization, and is the program's to set up.
void Gpu::create_pool(int device) {
  const PoolProperties properties{.device = device};
  check(driver().create_pool(&pool_, &properties), "create a memory pool on the GPU");
  std::uint64_t kept = kPoolKeepsBytes;
  check(driver().set_pool_attribute(pool_, kPoolKeeps, &kept), "set up a memory pool");
  // To reuse memory sooner, it could make a stream wait for another, which in turn waits for a peer.
  int may_add_waits = 0;
  check(driver().set_pool_attribute(pool_, kPoolMayAddWaits, &may_add_waits), "set up a memory pool");
}

PoolHandle Gpu::pool() const {
  if (pool_ == nullptr)
    fail(TUTTI_UNSUPPORTED,
         "GPU {} has no memory pools, which experts, overlapping buffers and chosen plans need; use a newer "
         "driver",
         ordinal_);
  return pool_;
}

// All at once, since a kernel that is loaded at its first launch may wait for streams that wait for peers.
void Gpu::load_kernels() {
  Module module = nullptr;
  const Result result = driver().load_module(&module, kKernelFile.c_str());
  if (result == Result::file_not_found)
    fail(TUTTI_UNSUPPORTED, "the GPU kernels are missing ({}); build and install Tutti with nvcc on PATH",
         kKernelFile);
  if (result == Result::no_kernel_for_gpu)
    fail(TUTTI_UNSUPPORTED, "GPU {} is too old; the kernels need compute capability 8.0", ordinal_);
  check(result, "load the GPU kernels");
  check(driver().find_kernel(&interpreter_, module, "run"), "find a GPU kernel");
#define TUTTI_NAME(name, job, body) #name,
  for (const char* name : {TUTTI_FOR_EACH_KERNEL(TUTTI_NAME)})
    check(driver().find_kernel(&kernels_[name], module, name), "find a GPU kernel");
#undef TUTTI_NAME
}

Function Gpu::kernel(std::string_view family, tutti_type type) const {
  return kernels_.at(fmt::format("{}_{}", family, kTypes[type].name));
}

void Gpu::check_for_faults() const {
  const Scope scope(*this);
  const Result result = driver().query_stream(idle_stream_);
  if (result != Result::not_ready) check(result, "go on using the GPU");
}

void Gpu::watch_for_faults() {
  const std::lock_guard lock(mutex_);
  if (fault_) throw Error(*fault_);
  if (!fault_checker_) fault_checker_ = std::make_unique<Stream>(Ordering::in_order);
  if (std::exchange(is_checking_faults_, true)) return;
  fault_checker_->enqueue([this] {
    std::optional<Error> fault;
    try {
      check_for_faults();
    } catch (...) {
      fault = current_error();
    }
    const std::lock_guard answering(mutex_);
    fault_ = std::move(fault);
    is_checking_faults_ = false;
  });
}

void Gpu::defer(std::function<bool()> release) noexcept try {
  const std::lock_guard lock(mutex_);
  deferred_.push_back(std::move(release));
} catch (...) {
  // The memory then lasts until the process ends.
}

// A release may let go of things that defer their own.
void Gpu::sweep() noexcept try {
  for (bool has_released = true; std::exchange(has_released, false);) {
    std::unique_lock lock(mutex_);
    auto waiting = std::exchange(deferred_, {});
    lock.unlock();
    if (waiting.empty()) return;
    const Scope scope(*this);
    for (auto& release : waiting) {
      if (release())
        has_released = true;
      else
        defer(std::move(release));
    }
  }
} catch (...) {
  // CUDA has shut down, and has taken the memory with it.
}

void Gpu::in_background(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (!background_) background_ = std::make_unique<Stream>(Ordering::in_order);
  background_->enqueue([this, work = std::move(work)] {
    const Scope scope(*this);
    work();
  });
}

Stream& Gpu::cleanup_queue() {
  const std::lock_guard lock(mutex_);
  if (!cleanup_queue_) cleanup_queue_ = std::make_unique<Stream>(Ordering::any_order);
  return *cleanup_queue_;
}

}  // namespace tutti::core::cuda
