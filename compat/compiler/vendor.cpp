#include "compiler/vendor.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::compiler {
namespace {

constexpr const char* kNotice = "This is Tutti's stand-in, which compiles kernels for the CPU.";

// CMake takes the last line for the command that links.
Vendor cuda_vendor(const std::string& root, const Options& options) {
  return {.version = fmt::format("nvcc: NVIDIA (R) Cuda compiler driver\n{}\n"
                                 "Cuda compilation tools, release 13.0, V13.0.88\n",
                                 kNotice),
          .settings = fmt::format("#$ TOP={0}\n#$ NVVMIR_LIBRARY_DIR={0}/nvvm/libdevice\n"
                                  "#$ INCLUDES=\"-I{0}/include\"\n#$ LIBRARIES=\"-L{0}/lib/stubs\"\n"
                                  "#$ kernels run on the CPU, as if for -arch compute_90\n"
                                  "#$ \"{1}\" \"-L{0}/lib/stubs\" -lcudart\n",
                                  root, options.host_compiler),
          .definitions = {"-D__NVCC__", "-D__CUDACC_VER_MAJOR__=13", "-D__CUDACC_VER_MINOR__=0",
                          "-D__CUDACC_VER_BUILD__=88"},
          .device_definitions = {"-D__CUDACC__", "-D__CUDACC_EXTENDED_LAMBDA__",
                                 "-D__CUDACC_RELAXED_CONSTEXPR__"},
          .gpu_definition = "-D__CUDA_ARCH__=900",
          .runtime_header = "cuda_runtime.h",
          .runtime_library = "cudart",
          .takes_all_sources = false};
}

Vendor hip_vendor(const std::string& root, const Options& options) {
  Vendor hip{.version = fmt::format("HIP version: 6.3.0\n{}\n", kNotice),
             .settings = fmt::format("Found HIP installation: {}, version 6.3.0\n"
                                     "kernels run on the CPU, as if for -target-cpu gfx90a \n",
                                     root),
             .definitions = {"-D__HIP_PLATFORM_AMD__"},
             .device_definitions = {"-D__HIPCC__", "-D__HIP__"},
             .gpu_definition = "-D__HIP_DEVICE_COMPILE__=1",
             .runtime_header = "hip/hip_runtime.h",
             .runtime_library = "amdhip64",
             .takes_all_sources = true};
  // CMake has rules for HIP only with Clang, and asks who the compiler is with this file.
  if (std::ranges::any_of(options.inputs,
                          [](const Input& input) { return input.word.ends_with("CMakeHIPCompilerId.hip"); }))
    hip.device_definitions = {"-D__HIP__",           "-w",
                              "-D__clang__",         "-D__clang_major__=12",
                              "-D__clang_minor__=0", "-D__clang_patchlevel__=0"},
    hip.runtime_header = "stddef.h";
  return hip;
}

}  // namespace

Vendor vendor_of(const std::filesystem::path& program, const std::filesystem::path& root,
                 const Options& options) {
  return program.filename() == "nvcc" ? cuda_vendor(root, options) : hip_vendor(root, options);
}

}  // namespace tutti::compiler
