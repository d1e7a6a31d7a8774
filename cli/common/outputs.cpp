#include "cli/common/outputs.hpp"

#include <filesystem>

#include "base/document.hpp"
#include "base/error.hpp"

namespace tutti::cli {

void require_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs) {
  const auto resolved = [](const std::string& file) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(file));
  };
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    core::require_writable(output);
    for (const std::string& other : inputs)
      if (!other.empty() && resolved(other) == resolved(output))
        core::fail(TUTTI_INVALID_ARGUMENT, "two arguments name the same file, '{}'; give each its own",
                   output);
    inputs.push_back(output);
  }
}

}  // namespace tutti::cli
