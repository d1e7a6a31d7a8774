#pragma once

#include <string>

namespace tutti::cli {

// Refuses a Python without the package that replaces Gloo. Any other program passes, and is not run.
void require_python_package(const std::string& program);

}  // namespace tutti::cli
