// Launches, and what programs ask about kernels.
#include <map>
#include <span>
#include <utility>

#include "gpu/common.hpp"
#include "kernel/grid.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;
using tutti_compat::Configuration;

namespace {

using Unpacker = void (*)(void** arguments);

thread_local Configuration* innermost_configuration = nullptr;

struct KnownKernels {
  ForkSafeMutex mutex;
  std::map<const void*, Unpacker> by_address;
};

KnownKernels& known_kernels() {
  static auto* const all = new KnownKernels;
  return *all;
}

Unpacker unpacker_of(const void* kernel) {
  const std::lock_guard lock(known_kernels().mutex);
  const auto entry = known_kernels().by_address.find(kernel);
  if (entry == known_kernels().by_address.end())
    fail(Fault::bad_kernel,
         "{} is not the address of a __global__ function that Tutti has compiled, or one of its parameters "
         "has the name of a type in its list",
         kernel);
  return entry->second;
}

Status launch_by_address(const void* kernel, void** arguments, Configuration& configuration,
                         const char* function = __builtin_FUNCTION()) {
  const Status status = guard([&] { unpacker_of(kernel)(arguments); }, function);
  configuration.is_taken = true;
  return status != GPU(Success) ? status : static_cast<Status>(configuration.status);
}

void enqueue(const tutti_compat::Kernel& called, const Configuration& configuration) {
  stream_of(configuration.stream)
      ->submit([launch = std::make_shared<const kernel::Launch>(called, configuration)](Queue& queue) {
        queue.call_and_check([launch] { kernel::Grid::run(*launch); });
      });
}

}  // namespace

Configuration::Configuration(dim3 blocks, dim3 threads, size_t bytes, StreamHandle queue)
    : grid(blocks),
      block(threads),
      shared_bytes(bytes),
      stream(queue),
      outer(std::exchange(innermost_configuration, this)) {}

Configuration::~Configuration() {
  innermost_configuration = outer;
  if (!is_taken && std::uncaught_exceptions() == 0)
    guard([] { fail(Fault::bad_kernel, "the function is not __global__, so it has run once, on the host"); },
          "a launch");
}

void tutti_compat::submit(const Kernel& kernel) noexcept {
  Configuration* configuration = innermost_configuration;
  while (configuration != nullptr && configuration->is_taken) configuration = configuration->outer;
  const auto body = [&] {
    if (configuration == nullptr)
      fail(Fault::no_configuration, "{} is called like a function; launch it with <<<...>>>", kernel.name);
    configuration->is_taken = true;
    enqueue(kernel, *configuration);
  };
  const Status status = guard(body, "a launch");
  if (configuration != nullptr) configuration->status = status;
}

bool tutti_compat::add_kernel(const void* address, Unpacker call) noexcept {
  return guard([&] {
           const std::lock_guard lock(known_kernels().mutex);
           known_kernels().by_address[address] = call;
         }) == GPU(Success);
}

Status GPU(LaunchKernel)(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                         GPU(Stream_t) stream) {
  Configuration configuration(grid, block, shared_bytes, stream);
  return launch_by_address(kernel, arguments, configuration);
}

Status GPU(LaunchCooperativeKernel)(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                    size_t shared_bytes, GPU(Stream_t) stream) {
  Configuration configuration(grid, block, shared_bytes, stream);
  configuration.is_cooperative = true;
  return launch_by_address(kernel, arguments, configuration);
}

Status GPU(LaunchKernelExC)(const GPU(LaunchConfig_t) * config, const void* kernel, void** arguments) {
  bool is_cooperative = false;
  const Status status = guard([&] {
    for (const GPU(LaunchAttribute) & attribute :
         std::span(require(config, "config").attrs, config->numAttrs))
      if (attribute.id == GPU(LaunchAttributeCooperative)) is_cooperative = attribute.val.cooperative != 0;
  });
  if (status != GPU(Success)) return status;
  Configuration configuration(config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream);
  configuration.is_cooperative = is_cooperative;
  return launch_by_address(kernel, arguments, configuration);
}

Status GPU(FuncGetAttributes)(GPU(FuncAttributes) * attributes, const void* kernel) {
  return guard([&] {
    unpacker_of(kernel);
    require(attributes, "attributes") = {};
    attributes->maxThreadsPerBlock = kernel::kMostThreads;
    attributes->ptxVersion = attributes->binaryVersion = 90;
    attributes->maxDynamicSharedSizeBytes = kernel::kMostSharedBytes;
  });
}

// Every kernel may use the most shared memory without asking.
Status GPU(FuncSetAttribute)(const void* kernel, GPU(FuncAttribute) attribute, int value) {
  return guard([&] {
    unpacker_of(kernel);
    if (attribute == GPU(FuncAttributeMaxDynamicSharedMemorySize) &&
        static_cast<size_t>(value) > kernel::kMostSharedBytes)
      fail(Fault::bad_value, "the shared memory is {} bytes; the most is {}", value,
           kernel::kMostSharedBytes);
  });
}

Status GPU(FuncSetCacheConfig)(const void* kernel, GPU(FuncCache) /*preference*/) {
  return guard([&] { unpacker_of(kernel); });
}

// A core runs one block at a time.
Status GPU(OccupancyMaxActiveBlocksPerMultiprocessor)(int* blocks, const void* kernel, int threads,
                                                      size_t shared_bytes) {
  return guard([&] {
    unpacker_of(kernel);
    const bool fits =
        static_cast<unsigned>(threads) <= kernel::kMostThreads && shared_bytes <= kernel::kMostSharedBytes;
    require(blocks, "blocks") = fits ? 1 : 0;
  });
}
