// What the files of libnccl and librccl share. They are one code, compiled against either header.
#pragma once

#include <nccl.h>
#include <tutti_compat/nccl_device_api.h>

#include <set>

#include "collective/calls.hpp"
#include "collective/windows.hpp"

#ifdef __HIP_PLATFORM_AMD__
using cudaStream_t = hipStream_t;
#endif

namespace tutti::compat::nccl {

// All that the two libraries differ in: whose current device they use.
extern const Vendor kVendor;

struct UserOperator {
  tutti_type type;
  Reduction reduction;
};

struct Comm {
  Comm(std::shared_ptr<Rank> member, bool waits) : rank(std::move(member)), blocking(waits) {}

  const std::shared_ptr<Rank> rank;
  const bool blocking;
  const std::shared_ptr<Windows> windows = std::make_shared<Windows>();
  std::atomic<bool> finalized{false};
  std::atomic<bool> revoked{false};

  std::mutex mutex;
  std::map<int, UserOperator> operators;
  std::set<void*> registrations;
};

Registry<Comm>& comms();
// Refuses one that is still at work in the background.
std::shared_ptr<Comm> ready_comm(ncclComm_t handle);
// Also refuses one that is finalized or revoked.
std::shared_ptr<Comm> working_comm(ncclComm_t handle);

// The ranks whose windows this one's kernels can reach.
ncclTeam lsa_team_of(const Communicator& comm);
// What all programs are told. It leaves out the device API.
void describe(ncclComm_t comm, ncclCommProperties_t* properties);

ncclResult_t result_of(Fault fault);

// Until the group's end, which then does not report success.
void note_work_in_background();

template <class Body>
ncclResult_t guard(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  // The functions are defined under the names of their twins.
  const char* const name = function[0] == 'p' ? function + 1 : function;
  return result_of(attempt(name, [&] { spoiling_group(body); }));
}

// For calls that a non-blocking communicator finishes in the background. `body` says whether it blocks.
template <class Body>
ncclResult_t guard_background(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  bool blocking = true;
  const ncclResult_t result = guard([&] { blocking = body(); }, function);
  if (result != ncclSuccess || blocking) return result;
  if (is_in_group()) note_work_in_background();
  return is_in_group() ? ncclSuccess : ncclInProgress;
}

}  // namespace tutti::compat::nccl
