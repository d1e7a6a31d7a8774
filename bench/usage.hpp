#pragma once

#include <cstdio>
#include <string_view>

namespace tutti::bench {

// Prints `usage` if the first argument asks for it.
inline bool helps(int argc, char** argv, const char* usage) {
  const std::string_view word = argc > 1 ? argv[1] : "";
  if (word != "--help" && word != "-h") return false;
  std::puts(usage);
  return true;
}

}  // namespace tutti::bench
