// The environment variables that Tutti reads, or that look as if it should.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/settings.hpp"

namespace tutti::cli {

// All of them, by name.
std::map<std::string, std::string> environment_variables();
// Whether its prefix is that of Tutti or of a library that Tutti stands in for.
bool has_our_prefix(std::string_view variable);

// Null unless it is a setting or an alias of one.
const core::SettingInfo* setting_behind(std::string_view variable);
// In the syntax of the setting's own variable.
core::Translation translate(const core::SettingInfo& setting, std::string_view variable,
                            std::string_view value);
// With only this setting or alias. Refuses a malformed value.
core::Settings settings_from(const std::string& variable, const std::string& value);
// These are read, but are no settings of a communicator.
bool is_read_elsewhere(std::string_view variable);
// The variable that is read and differs least, if it differs little. Otherwise empty.
std::string_view likely_meant(std::string_view variable);
// What to tell the user about a variable that looks like one of ours, but is not read. Otherwise empty.
std::string misspelling_in(std::string_view variable);
// That message for each TUTTI_ variable in the environment that is nearly one that is read.
std::vector<std::string> misspelt_variables();

}  // namespace tutti::cli
