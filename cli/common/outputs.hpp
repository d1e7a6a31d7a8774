#pragma once

#include <string>
#include <vector>

namespace tutti::cli {

// Refuses, before any work, an output that cannot be written or would replace another file of the command.
// Empty names are skipped.
void require_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs = {});

}  // namespace tutti::cli
