#include "cli/run/compat.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "cli/common/installation.hpp"

namespace tutti::cli {

std::map<std::string, std::string> compat_variables() {
  namespace fs = std::filesystem;
  const fs::path root = library_folder() / "tutti/compat";
  if (!fs::exists(root / "env.sh"))
    core::fail(
        TUTTI_UNSUPPORTED,
        "the drop-in layer is not in {}; build with TUTTI_WITH_NCCL, TUTTI_WITH_RCCL or TUTTI_WITH_HCCL on",
        root.string());
  return {{"PATH", prepended_to("PATH", root / "bin")},
          {"LD_LIBRARY_PATH", prepended_to("LD_LIBRARY_PATH", root / "lib")},
          {"LIBRARY_PATH", prepended_to("LIBRARY_PATH", root / "lib/stubs")},
          {"CPATH", prepended_to("CPATH", root / "include")},
          {"PKG_CONFIG_PATH", prepended_to("PKG_CONFIG_PATH", root / "lib/pkgconfig")},
          {"CMAKE_PREFIX_PATH", prepended_to("CMAKE_PREFIX_PATH", root)},
          {"ASCEND_HOME_PATH", root},
          {"ROCM_PATH", root},
          {"HIP_PATH", root},
          {"CUDA_HOME", root},
          {"CUDA_PATH", root},
          {"NCCL_HOME", root},
          {"CUDACXX", root / "bin/nvcc"},
          {"HIPCXX", root / "llvm/bin/clang++"}};
}

}  // namespace tutti::cli
