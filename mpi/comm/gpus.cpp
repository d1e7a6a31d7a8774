#include "mpi/comm/gpus.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "mpi/library/library.hpp"

namespace tutti::mpi {
namespace {

struct Vendor {
  const char* driver;
  const char* device;
  // Set but empty, it hides all GPUs.
  const char* visible_devices;
};

constexpr auto kVendors = std::to_array<Vendor>({
    {"/libcuda.so", "/dev/nvidiactl", "CUDA_VISIBLE_DEVICES"},
    {"/libcuda.so", "/dev/dxg", "CUDA_VISIBLE_DEVICES"},
    {"/libhsa-runtime64.so", "/dev/kfd", "ROCR_VISIBLE_DEVICES"},
    {"/libze_intel_gpu.so", "/dev/dri/renderD128", "ZE_AFFINITY_MASK"},
});

bool is_loaded(const char* name) {
  const auto matches = [](dl_phdr_info* object, std::size_t, void* wanted) {
    return std::string_view(object->dlpi_name).find(*static_cast<const char**>(wanted)) !=
                   std::string_view::npos
               ? 1
               : 0;
  };
  return dl_iterate_phdr(matches, static_cast<void*>(&name)) != 0;
}

}  // namespace

bool may_use_gpu_buffers() {
  return std::ranges::any_of(kVendors, [](const Vendor& vendor) {
    const char* const visible = std::getenv(vendor.visible_devices);
    if (visible != nullptr && *visible == '\0') return false;
    // A runtime loads its driver at the first use, which may come after MPI_Init.
    return is_loaded(vendor.driver) ||
           (access(vendor.device, F_OK) == 0 && (is_loaded("/libcudart.so") || library->is_gpu_aware()));
  });
}

}  // namespace tutti::mpi
