// What the files of TUTTI_TRACE are known by.
#pragma once

#include <string_view>

namespace tutti::core {

inline constexpr std::string_view kTraceFormat = "tutti-trace";
inline constexpr int kTraceVersion = 1;
inline constexpr std::string_view kTraceSuffix = ".jsonl";

}  // namespace tutti::core
