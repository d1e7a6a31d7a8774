#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/document.hpp"
#include "base/json_file.hpp"
#include "base/text.hpp"
#include "base/trace_format.hpp"
#include "cli/common/outputs.hpp"
#include "cli/common/printing.hpp"
#include "cli/trace/trace.hpp"
#include "cli/trace/trace_runs.hpp"

namespace tutti::cli {
namespace {

std::tm local_time(std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  return local;
}

// Viewers give up at about this size.
constexpr std::size_t kLongestChromeTrace = 512 * core::kMiB;

// In seconds.
struct Tally {
  std::string name;
  std::size_t calls = 0;
  double in_calls = 0;
  std::map<int, double> waits;
};
// By world, and then by world rank.
using Tallies = std::map<std::string, std::map<int, Tally>>;

std::vector<std::string> trace_files_in(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error))
    if (entry.is_regular_file() && entry.path().extension() == core::kTraceSuffix)
      files.push_back(entry.path());
  if (files.empty())
    core::refuse_file(folder, fmt::format("{}; name the folder that TUTTI_TRACE named",
                                          error ? error.message() : "it holds no traces"));
  std::ranges::sort(files);
  return files;
}

template <class Visit>
void read_trace(const std::string& file, Visit visit) {
  std::ifstream text(file, std::ios::binary);
  if (!text) core::refuse_file(file, "it cannot be read");
  TraceReader reader(text, file);
  visit(reader);
}

class ChromeTrace {
 public:
  explicit ChromeTrace(std::int64_t origin) : origin_(origin) {}

  // A rank is a process there, and each of its communicators has rows of its own.
  void add(TraceReader& reader, std::int64_t process, const std::string& name) {
    event(process, 0,
          fmt::format(R"("ph":"M","name":"process_name","args":{{"name":{}}})", core::json_string(name)));
    // Calls of a group overlap, which viewers allow only on different rows.
    std::multimap<std::int64_t, int> rows_by_end;
    while (const auto call = reader.next()) {
      // The row that has been free for the shortest time keeps calls that follow each other together.
      const auto busy = rows_by_end.upper_bound(call->start);
      const int row = busy != rows_by_end.begin() ? rows_by_end.extract(std::prev(busy)).mapped()
                                                  : open_row(process, reader.heading().communicator);
      rows_by_end.emplace(call->start + call->length, row);
      add(*call, process, row);
    }
  }

  std::string text() const { return fmt::format("{{\"traceEvents\":[{}\n]}}\n", events_); }

 private:
  int open_row(std::int64_t process, const std::string& communicator) {
    event(process, ++last_row_,
          fmt::format(R"("ph":"M","name":"thread_name","args":{{"name":{}}})",
                      core::json_string("communicator " + communicator)));
    return last_row_;
  }

  void add(const TracedCall& call, std::int64_t process, int row) {
    const auto slice = [&](const std::string& name, std::int64_t start, std::int64_t length,
                           const std::string& details) {
      event(process, row,
            fmt::format(R"("ph":"X","name":{},"ts":{:.3f},"dur":{:.3f},"args":{{{}}})",
                        core::json_string(name), static_cast<double>(start - origin_) / 1e3,
                        static_cast<double>(length) / 1e3, details));
    };
    slice(call.call.substr(0, call.call.find('(')), call.start, call.length,
          fmt::format(R"("call":{},"failed":{})", core::json_string(call.call), call.failed));
    for (std::int64_t start = call.start; const auto& [peer, time] : call.waits)
      slice(fmt::format("wait for rank {}", peer), std::exchange(start, start + time), time, "");
  }

  void event(std::int64_t process, int row, const std::string& fields) {
    if (events_.size() > kLongestChromeTrace)
      core::fail(TUTTI_INVALID_ARGUMENT,
                 "the Chrome trace would exceed {} MiB; trace a shorter run, or leave -o out",
                 kLongestChromeTrace / core::kMiB);
    events_ +=
        fmt::format("{}\n{{\"pid\":{},\"tid\":{},{}}}", events_.empty() ? "" : ",", process, row, fields);
  }

  std::int64_t origin_;
  std::string events_;
  int last_row_ = 0;
};

Json waits_in(const std::string& world, const std::map<int, Tally>& ranks) {
  std::map<int, double> awaited;
  std::map<int, double> waiting;
  for (const auto& [rank, tally] : ranks)
    for (const auto& [peer, time] : tally.waits) {
      awaited[peer] += time;
      waiting[rank] += time;
    }
  Json rows = Json::array();
  for (const auto& [rank, tally] : ranks) {
    const auto longest =
        std::ranges::max_element(tally.waits, {}, [](const auto& wait) { return wait.second; });
    rows.push_back(
        {{"rank", rank},
         {"calls", tally.calls},
         {"seconds_in_calls", tally.in_calls},
         {"seconds_waiting", waiting[rank]},
         {"seconds_awaited", awaited[rank]},
         {"waited_longest_for", longest == tally.waits.end()
                                    ? Json()
                                    : Json{{"rank", longest->first}, {"seconds", longest->second}}}});
  }
  // A rank that only passes a delay on waits as long as it is awaited.
  const auto excess = [&](const auto& entry) { return entry.second - waiting[entry.first]; };
  const auto worst = std::ranges::max_element(awaited, {}, excess);
  const bool has_straggler = worst != awaited.end() && excess(*worst) > 0;
  return {{"name", world},
          {"ranks", rows},
          {"straggler", has_straggler ? Json{{"rank", worst->first}, {"seconds", excess(*worst)}} : Json()}};
}

void print_table(const Json& world) {
  fmt::print("communicator {} and those made from it, in seconds\n{:>5} {:>9} {:>9} {:>9} {:>9}  {}\n",
             core::printable(world["name"].get<std::string>(), 16), "rank", "calls", "in calls", "waiting",
             "awaited", "waited longest for");
  for (const Json& row : world["ranks"]) {
    const Json& longest = row["waited_longest_for"];
    fmt::print("{:>5} {:>9} {:>9.3f} {:>9.3f} {:>9.3f}  {}\n", row["rank"].dump(), row["calls"].dump(),
               row["seconds_in_calls"].get<double>(), row["seconds_waiting"].get<double>(),
               row["seconds_awaited"].get<double>(),
               longest.is_null() ? "nobody"
                                 : fmt::format("rank {} ({:.3f})", longest["rank"].dump(),
                                               longest["seconds"].get<double>()));
  }
  if (const Json& straggler = world["straggler"]; !straggler.is_null())
    fmt::print("rank {} holds up the others most: it is awaited {:.3f} s longer than it waits\n",
               straggler["rank"].dump(), straggler["seconds"].get<double>());
}

void print_run(const Json& report) {
  if (report["runs"] != 1)
    fmt::print("the folder holds {} runs; this is run {}, of {:%F %T}, and --run N shows another\n",
               report["runs"].dump(), report["run"].dump(),
               local_time(report["began_unix_seconds"].get<std::time_t>()));
  for (const Json& world : report["communicators"]) print_table(world);
}

}  // namespace

int trace(const TraceOptions& options) {
  const std::vector<std::string> files = trace_files_in(options.folder);
  require_outputs({options.chrome_file}, files);
  std::vector<TraceSummary> summaries;
  for (const std::string& file : files)
    read_trace(file, [&](TraceReader& reader) { summaries.push_back(summarize(file, reader)); });
  const std::vector<TracedRun> runs = runs_of(std::move(summaries));
  const std::size_t number = options.run.value_or(runs.size());
  if (number < 1 || number > runs.size())
    core::refuse_file(options.folder,
                      fmt::format("there is no run {}; --run must be 1 to {}", number, runs.size()));
  const TracedRun& run = runs[number - 1];
  Tallies tallies;
  std::int64_t origin = INT64_MAX;
  for (const TraceSummary& summary : run.files) {
    const TraceHeading& heading = summary.heading;
    Tally& tally = tallies[heading.world][heading.world_rank];
    tally.name = fmt::format("rank {} of {} (pid {} on {})", heading.world_rank, heading.world, heading.pid,
                             heading.host);
    origin = std::min(origin, summary.first_call);
    tally.calls += summary.calls;
    tally.in_calls += summary.in_calls;
    for (const auto& [peer, time] : summary.waits) tally.waits[peer] += time;
  }
  Json worlds = Json::array();
  for (const auto& [world, ranks] : tallies) worlds.push_back(waits_in(world, ranks));
  publish({{"runs", runs.size()},
           {"run", number},
           {"began_unix_seconds", run.began / 1'000'000'000},
           {"communicators", worlds}},
          print_run);
  if (options.chrome_file.empty()) return kSuccess;

  std::map<std::string, std::int64_t> first_processes;
  for (const auto& [world, ranks] : tallies)
    first_processes.emplace(world, std::ssize(first_processes) * TUTTI_MAX_RANKS + 1);
  ChromeTrace chrome(origin);
  for (const TraceSummary& summary : run.files)
    read_trace(summary.file, [&](TraceReader& reader) {
      const TraceHeading& heading = reader.heading();
      chrome.add(reader, first_processes[heading.world] + heading.world_rank,
                 tallies[heading.world][heading.world_rank].name);
    });
  core::write_document(options.chrome_file, chrome.text());
  return kSuccess;
}

}  // namespace tutti::cli
