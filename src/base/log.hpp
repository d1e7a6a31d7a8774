#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "base/settings.hpp"

namespace tutti::core {

class Log {
 public:
  Log(LogLevel level, int rank) : level_(level), rank_(rank) {}

  template <class... Args>
  void write(LogLevel level, fmt::format_string<Args...> format, Args&&... arguments) const {
    if (level > level_) return;
    const auto line =
        fmt::format("tutti[{}]: {}\n", rank_, fmt::format(format, std::forward<Args>(arguments)...));
    static_cast<void>(std::fputs(line.c_str(), stderr));
  }

 private:
  LogLevel level_;
  int rank_;
};

}  // namespace tutti::core
