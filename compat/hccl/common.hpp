// What HCCL's functions share.
#pragma once

#include <hccl/hccl.h>

#include <set>

#include "collective/calls.hpp"
#include "collective/windows.hpp"
#include "hccl/config.hpp"

namespace tutti::compat::hccl {

HcclResult result_of(Fault fault);

template <class Body>
HcclResult guard(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  return result_of(attempt(function, body));
}

// For the calls that a group defers.
template <class Body>
HcclResult guard_deferred(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  return guard([&] { spoiling_group(body); }, function);
}

// Tells apart groups that are made alike, one after the other. All members count the same.
class Generations {
 public:
  std::uint64_t identity_of_next(std::string_view name, const std::vector<int>& members);

 private:
  std::map<std::string, int> counts_;
};

struct Comm {
  // The numbers are known before the rank has joined.
  Comm(std::shared_ptr<Rank> member, int own, int all, Config settings)
      : rank(std::move(member)), number(own), ranks(all), config(std::move(settings)) {}

  const std::shared_ptr<Rank> rank;
  const int number;
  const int ranks;
  const Config config;
  const std::shared_ptr<Windows> windows = std::make_shared<Windows>();
  // These three are set before it has a handle.
  bool is_sub_communicator = false;
  bool belongs_to_hcom = false;
  std::shared_ptr<const tutti_job> job;

  std::mutex mutex;
  Generations children;
  std::map<void*, Range> memory_ranges;
  std::set<void*> active_memory;
};

Registry<Comm>& comms();
// Ranks may be threads and share a name, so this prefers the one on this thread's device. Null if there is
// none.
HcclComm comm_named(std::string_view name);

// Refuses a list that is empty, repeats a rank, or names one that is not below `limit`.
std::vector<int> members_of(const uint32_t* members, uint32_t count, int limit);
tutti_job job_of_table(const char* file, uint32_t rank);

// Gives it a handle, and lets it join in the background.
HcclComm start(const std::shared_ptr<Comm>& comm, Rank::Make make);
Rank::Make by_rank_table(std::string file, int rank, Config config);
Rank::Make as_subset(std::shared_ptr<Rank> parent, std::vector<int> members, std::uint64_t identity,
                     Config config);
void destroy(HcclComm handle);

}  // namespace tutti::compat::hccl
