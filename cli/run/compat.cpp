#include "cli/run/compat.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace tutti::cli {

std::map<std::string, std::string> compat_variables() {
  namespace fs = std::filesystem;
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path root = fs::weakly_canonical(bin / TUTTI_BIN_TO_LIB / "tutti/compat");
  if (!fs::exists(root / "env.sh"))
    core::fail(TUTTI_UNSUPPORTED,
               "the drop-in layer is not in {}; `make install` includes it, and the Python package does not",
               root.string());
  const auto before = [&](const char* folder, const char* variable) {
    const std::string_view rest = core::environment(variable);
    return fmt::format("{}{}{}", (root / folder).string(), rest.empty() ? "" : ":", rest);
  };
  return {{"PATH", before("bin", "PATH")},
          {"LD_LIBRARY_PATH", before("lib", "LD_LIBRARY_PATH")},
          {"ASCEND_HOME_PATH", root},
          {"ROCM_PATH", root}};
}

}  // namespace tutti::cli
