// Sorts the files of a trace folder into the runs that wrote them.
#pragma once

#include <vector>

#include "cli/trace/trace_file.hpp"

namespace tutti::cli {

struct TraceSummary {
  std::string file;
  TraceHeading heading;
  // In nanoseconds.
  std::int64_t first_call = INT64_MAX;
  std::int64_t end = 0;
  std::size_t calls = 0;
  // In seconds.
  double in_calls = 0;
  std::map<int, double> waits{};
};

struct TracedRun {
  std::vector<TraceSummary> files;
  // In nanoseconds, or 0 if no file tells.
  std::int64_t began = 0;
};

TraceSummary summarize(std::string file, TraceReader& reader);
// The earliest comes first.
std::vector<TracedRun> runs_of(std::vector<TraceSummary> files);

}  // namespace tutti::cli
