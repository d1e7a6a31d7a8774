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
          {"ASCEND_HOME_PATH", root},
          {"ROCM_PATH", root}};
}

}  // namespace tutti::cli
