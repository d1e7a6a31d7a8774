// How a rank tells `tutti run` of an error that its exit status may not show.
#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/process.hpp"

namespace tutti::core {

// Does nothing under another launcher.
void report_to_launcher(const Error& error) noexcept;

// The launcher's end.
class RankReports {
 public:
  static constexpr const char* kVariable = "TUTTI_REPORT_TO";

  RankReports();

  // The variable's value.
  std::string name() const { return std::to_string(name_); }
  // The text of the earliest, once the ranks have ended.
  std::optional<std::string> first() const;

 private:
  std::uint32_t name_;
  Descriptor listener_;
};

}  // namespace tutti::core
