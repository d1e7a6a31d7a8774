#include "cli/status/live_segments.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/text.hpp"

namespace tutti::cli {
namespace {

// Processes come and go meanwhile, so errors only end the list.
std::map<std::int64_t, std::filesystem::path> numbered_entries(const std::filesystem::path& folder) {
  std::map<std::int64_t, std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (const auto number = core::parse_integer(entry->path().filename().string())) entries[*number] = *entry;
  return entries;
}

bool is_own_segment(const std::filesystem::path& descriptor, struct stat& status) {
  std::error_code ignored;
  return std::filesystem::read_symlink(descriptor, ignored) ==
             fmt::format("/memfd:{} (deleted)", core::Segment::kLabel) &&
         stat(descriptor.c_str(), &status) == 0 && status.st_uid == geteuid() && status.st_size > 0;
}

}  // namespace

bool LiveSegment::has_died_unnoticed(int rank) const {
  const auto is_seen = [&](int member) {
    return core::process_state(roster.peer_info(member).pid, roster.peer_info(member).start_time) !=
           core::ProcessState::unseen;
  };
  if (roster.is_elsewhere(rank) || is_seen(rank)) return false;
  // In a container the ranks have other process ids, and none is seen.
  for (int other = 0; other < roster.ranks(); ++other)
    if (std::ranges::count(holders, roster.peer_info(other).pid) != 0 && is_seen(other))
      return roster.peer_info(other).process_space == roster.peer_info(rank).process_space;
  return false;
}

LiveSegments find_live_segments() {
  LiveSegments found;
  std::map<ino_t, std::optional<std::size_t>> places;
  for (const auto& [pid, process] : numbered_entries("/proc")) {
    if (pid == getpid()) continue;
    for (const auto& entry : numbered_entries(process / "fd")) {
      const std::filesystem::path& path = entry.second;
      struct stat status {};
      if (!is_own_segment(path, status)) continue;
      if (!places.contains(status.st_ino)) {
        const auto file = core::Descriptor::try_open([&] { return open(path.c_str(), O_RDWR | O_CLOEXEC); });
        if (!file) continue;
        const auto segment = core::Segment::recognise(file);
        places[status.st_ino] = segment ? std::optional(found.segments.size()) : std::nullopt;
        if (segment) found.segments.push_back({core::Roster(*segment), {}});
        found.of_other_releases += segment ? 0 : 1;
      }
      if (const auto place = places[status.st_ino])
        found.segments[*place].holders.push_back(static_cast<int>(pid));
    }
  }
  return found;
}

}  // namespace tutti::cli
