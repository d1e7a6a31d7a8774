#include "base/machine.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr ProcessorQuota kUnlimited{std::numeric_limits<double>::infinity(), 0};

// Version 2 keeps quota and period in one file, version 1 in two.
ProcessorQuota quota_of_group(const std::string& directory) {
  std::string file = directory + "/cpu.max";
  std::string text = read_text_file(file);
  if (text.empty()) {
    file = directory + "/cpu.cfs_quota_us";
    text = fmt::format("{} {}", read_text_file(file), read_text_file(directory + "/cpu.cfs_period_us"));
  }
  const auto fields = split(text, ' ');
  // Containers all see their group under one path, but its files are different ones.
  struct stat status {};
  if (fields.size() != 2 || stat(file.c_str(), &status) != 0) return kUnlimited;
  const double quota = parse_real(fields[0]).value_or(0);
  const double period = parse_real(fields[1]).value_or(0);
  return quota > 0 && period > 0 ? ProcessorQuota{quota / period, mix(mix(1, status.st_dev), status.st_ino)}
                                 : kUnlimited;
}

// Of equal limits the outer one counts, since more processes share it.
ProcessorQuota tighter(const ProcessorQuota& outer, const ProcessorQuota& inner) {
  return inner.processors < outer.processors ? inner : outer;
}

ProcessorQuota tightest_quota(const std::string& mount, std::string_view group) {
  ProcessorQuota quota = kUnlimited;
  for (; group.size() > 1 && group.front() == '/'; group = group.substr(0, group.rfind('/')))
    quota = tighter(quota_of_group(mount + std::string(group)), quota);
  return tighter(quota_of_group(mount), quota);
}

std::string statistics_of(int pid) {
  const std::string line = read_text_file(fmt::format("/proc/{}/stat", pid));
  // The command's name may hold spaces and brackets.
  return line.substr(line.rfind(')') + 1);
}

std::optional<std::int64_t> field_of(std::string_view statistics, ProcessField field) {
  const auto fields = split(statistics, ' ');
  const auto index = static_cast<std::size_t>(field);
  return index < fields.size() ? parse_integer(fields[index]) : std::nullopt;
}

}  // namespace

std::size_t host_memory_bytes() {
  struct sysinfo host {};
  return sysinfo(&host) == 0 ? (host.totalram + host.totalswap) * host.mem_unit : kMaxBufferBytes;
}

cpu_set_t allowed_processors() {
  cpu_set_t set;
  // The call fails only on hosts with more processors than the set has bits.
  if (sched_getaffinity(0, sizeof set, &set) != 0) std::memset(&set, 0xff, sizeof set);
  return set;
}

ProcessorQuota processor_quota(const std::string& root) {
  ProcessorQuota quota = kUnlimited;
  const std::string groups = read_text_file(root + "/proc/self/cgroup");
  for (std::string_view line : split(groups, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const auto controllers = split(line.substr(0, line.find(':')), ',');
    const std::string_view group = line.substr(line.find(':') + 1);
    if (controllers.empty()) quota = tighter(quota, tightest_quota(root + "/sys/fs/cgroup", group));
    if (std::ranges::find(controllers, "cpu") != controllers.end())
      quota = tighter(quota, tightest_quota(root + "/sys/fs/cgroup/cpu", group));
  }
  return quota;
}

std::optional<std::int64_t> process_statistic(int pid, ProcessField field) {
  return field_of(statistics_of(pid), field);
}

ProcessState process_state(int pid, std::int64_t start_time) {
  const std::string statistics = statistics_of(pid);
  if (field_of(statistics, ProcessField::start_time) != start_time) return ProcessState::unseen;
  const char state = trim(statistics).front();
  // By a signal, or by a debugger.
  if (state == 'T' || state == 't') return ProcessState::stopped;
  return state == 'Z' ? ProcessState::unseen : ProcessState::running;
}

}  // namespace tutti::core
