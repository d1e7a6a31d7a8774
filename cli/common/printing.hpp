// Standard output. A subcommand gathers facts, and they go out either as text or in one JSON document.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace tutti::cli {

using Json = nlohmann::ordered_json;

// For --json. From now on, whatever a library or a child process prints goes to standard error.
void reserve_output_for_json();
bool reports_json();

// Prints at once, unless the report is JSON.
void print_text(std::string_view text);
// Adds the members of an object to the JSON document, if there is one. Lists grow, and other values replace.
void record(const Json& facts);
// Adds an item to one of its lists.
void record_in(const char* list, const Json& item);
// Records a whole report, or prints it as text.
void publish(const Json& report, void (*print)(const Json&));

// This process is a rank of a job whose rank 0 reports.
void withhold_document();
// Ends the report, if it is JSON. `error` says why the subcommand has stopped, or is empty.
void print_document(std::string_view error);

}  // namespace tutti::cli
