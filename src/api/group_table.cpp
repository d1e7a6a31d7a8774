#include "api/group_table.hpp"

#include <fmt/ranges.h>

#include <cstring>
#include <numeric>

using namespace tutti::api;
using namespace tutti::core;

struct tutti_group_table : GroupTable<void*> {
  explicit tutti_group_table(const tutti_job& whole)
      : everyone{std::vector<int>(whole.ranks), whole.identity} {
    std::memcpy(&job, &whole, offsetof(tutti_job, hosts) + whole.ranks * sizeof(int));
    std::iota(everyone.members.begin(), everyone.members.end(), 0);
  }

  Group& at(const char* name) {
    Group* const group = find(name);
    if (group == nullptr) refuse_unknown_group(name, job.rank, "tutti_group_table_declare");
    return *group;
  }

  tutti_job job{};
  Group everyone;
  // How often each name has been declared with each list. All members count the same.
  std::map<std::string, int> declarations;
};

namespace {

// `hosts` has the host of each of the job's ranks.
void describe_group(const tutti_job& job, std::span<const int> members, const int* hosts, tutti_job& group) {
  group.rank = position_in(members, job.rank, job.ranks);
  group.ranks = static_cast<int>(members.size());
  int* const first_on_host = group.hosts;
  if (hosts[job.rank] == TUTTI_NO_RANK) {
    std::fill_n(first_on_host, group.ranks, TUTTI_NO_RANK);
    group.local_rank = group.local_ranks = TUTTI_NO_RANK;
  } else {
    std::map<int, int> firsts;
    for (int rank = 0; rank < group.ranks; ++rank)
      first_on_host[rank] = firsts.try_emplace(hosts[members[rank]], rank).first->second;
    const auto neighbours_below = [&](int end) {
      return static_cast<int>(std::count(first_on_host, first_on_host + end, first_on_host[group.rank]));
    };
    group.local_rank = neighbours_below(group.rank);
    group.local_ranks = neighbours_below(group.ranks);
  }
  if (group.ranks == job.ranks && std::ranges::is_sorted(members) &&
      std::min(job.local_rank, job.local_ranks) >= 0) {
    group.local_rank = job.local_rank;
    group.local_ranks = job.local_ranks;
  }
}

}  // namespace

tutti_status tutti_group_table_create(tutti_group_table** table, const tutti_job* job) {
  return guard([&] {
    tutti_group_table*& handle = result(table, "table");
    require_job_size(require(job, "job"), "job");
    require_range("job->ranks", job->ranks, 1, kMaxRanks);
    require_job_size(*job, "job", job->ranks);
    require_rank_below(job->ranks, job->rank);
    handle = new tutti_group_table(*job);
  });
}

tutti_status tutti_group_table_destroy(tutti_group_table* table) {
  delete table;
  return TUTTI_OK;
}

tutti_status tutti_group_table_declare(tutti_group_table* table, const char* name, const int* ranks,
                                       int count) {
  return guard([&] {
    const std::lock_guard lock(require(table, "table").mutex);
    auto& group = table->declare(name, ranks, count, table->job.rank, table->job.ranks);
    const std::string key = fmt::format("{} {}", fmt::join(group.members, ","), name);
    group.identity = std::hash<std::string>()(fmt::format("{} {}", table->declarations[key]++, key));
  });
}

tutti_status tutti_group_table_remove(tutti_group_table* table, const char* name) {
  return guard([&] {
    const std::lock_guard lock(require(table, "table").mutex);
    table->at(name);
    table->groups.erase(name);
  });
}

tutti_status tutti_group_table_describe(tutti_group_table* table, const char* name, const int* hosts,
                                        tutti_job* group, int* members) {
  return guard([&] {
    const std::lock_guard lock(require(table, "table").mutex);
    require_job_size(require(group, "group"), "group");
    const auto& found = name == nullptr ? table->everyone : table->at(name);
    require_job_size(*group, "group", static_cast<int>(found.members.size()));
    describe_group(table->job, found.members, hosts == nullptr ? table->job.hosts : hosts, *group);
    group->identity = found.identity;
    if (members != nullptr) std::ranges::copy(found.members, members);
  });
}

tutti_status tutti_group_table_attach(tutti_group_table* table, const char* name, void* attachment) {
  return guard([&] {
    const std::lock_guard lock(require(table, "table").mutex);
    table->at(name).attachment = attachment;
  });
}

tutti_status tutti_group_table_attachment(tutti_group_table* table, const char* name, void** attachment) {
  return guard([&] {
    void*& answer = result(attachment, "attachment");
    const std::lock_guard lock(require(table, "table").mutex);
    answer = table->at(name).attachment;
  });
}

tutti_status tutti_group_table_list(tutti_group_table* table, void** attachments, int capacity, int* count) {
  return guard([&] {
    const std::lock_guard lock(require(table, "table").mutex);
    if (capacity > 0) require(attachments, "attachments");
    int& listed = require(count, "count") = 0;
    for (const auto& [name, group] : table->groups) {
      if (listed < capacity) attachments[listed] = group.attachment;
      ++listed;
    }
  });
}
