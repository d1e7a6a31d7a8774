#pragma once

#include <map>
#include <string>

namespace tutti::cli {

// What the drop-in layer's env.sh sets.
std::map<std::string, std::string> compat_variables();

}  // namespace tutti::cli
