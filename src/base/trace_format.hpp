// What the files of TUTTI_TRACE are known by, and where they go.
#pragma once

#include <string>
#include <string_view>

namespace tutti::core {

inline constexpr std::string_view kTraceFormat = "tutti-trace";
inline constexpr int kTraceVersion = 1;
inline constexpr std::string_view kTraceSuffix = ".jsonl";

// Makes the folder, or refuses it. It does nothing for an empty name.
void prepare_trace_folder(const std::string& folder);

}  // namespace tutti::core
