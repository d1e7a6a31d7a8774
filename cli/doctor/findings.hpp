// The parts of `tutti doctor`. Each reports what it finds, and notes what should change.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.hpp"

namespace tutti::cli {

struct Findings {
  // Later findings belong to this section. `name` is its key in JSON.
  void begin(const char* name, std::string_view heading);
  void add(std::string_view subject, std::string_view finding) const;

  const char* section = nullptr;
  // Something will fail, or is not what was meant.
  std::vector<std::string> faults;
  // Jobs run, but some may run better.
  std::vector<std::string> hints;
};

// Returns the settings, without those that are malformed.
core::Settings examine_settings(Findings& findings);
void examine_host(Findings& findings, const core::Settings& settings);

}  // namespace tutti::cli
