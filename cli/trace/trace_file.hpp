// Reads what one rank of one communicator has written under TUTTI_TRACE.
#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <optional>
#include <string>

namespace tutti::cli {

struct TraceHeading {
  std::string world;
  std::string communicator;
  int world_rank;
  std::string host;
  int pid;
  // Equal in the files of one process, and in those of processes that one process has started.
  std::string process{};
  std::string parent{};
  // When the process began, in nanoseconds. Not every file says so.
  std::optional<std::int64_t> began{};
};

// Times are in nanoseconds.
struct TracedCall {
  std::string call;
  std::int64_t start;
  std::int64_t length;
  // By world rank.
  std::map<int, std::int64_t> waits;
  bool failed;
};

class TraceReader {
 public:
  // `origin` begins every error message.
  TraceReader(std::istream& text, std::string origin);

  const TraceHeading& heading() const { return heading_; }
  // A last line that is cut short, as by a full disk, is dropped.
  std::optional<TracedCall> next();

 private:
  std::optional<std::string> next_line();
  std::string place() const;

  std::istream& text_;
  std::string origin_;
  std::size_t line_ = 0;
  TraceHeading heading_;
};

}  // namespace tutti::cli
