#include "cli/common/installation.hpp"

#include <fmt/core.h>

#include "base/settings.hpp"

namespace tutti::cli {
namespace {

std::string joined_paths(std::string_view first, std::string_view second) {
  return fmt::format("{}{}{}", first, first.empty() || second.empty() ? "" : ":", second);
}

}  // namespace

std::filesystem::path library_folder() {
  return std::filesystem::weakly_canonical(std::filesystem::read_symlink("/proc/self/exe").parent_path() /
                                           TUTTI_BIN_TO_LIB);
}

std::string prepended_to(const char* variable, const std::filesystem::path& path) {
  return joined_paths(path.native(), core::environment(variable));
}

std::string appended_to(const char* variable, const std::filesystem::path& path) {
  return joined_paths(core::environment(variable), path.native());
}

}  // namespace tutti::cli
