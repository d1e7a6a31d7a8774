// A device communicator is one window, in which its barriers and the program's resource buffers lie.
#include <bit>

#include "collective/platform.hpp"
#include "nccl/window_view.hpp"

using namespace tutti::compat;
using namespace tutti::compat::nccl;

namespace {

class ResourceLayout {
 public:
  std::size_t bytes() const { return std::max(end_, std::size_t{1}); }

  ncclDevResourceHandle place(std::size_t bytes, std::size_t alignment) {
    if (alignment > NCCL_WIN_REQUIRED_ALIGNMENT || std::popcount(alignment) > 1)
      fail(Fault::bad_value, "a buffer's alignment is {}; it must be a power of two up to {}", alignment,
           NCCL_WIN_REQUIRED_ALIGNMENT);
    alignment = std::max<std::size_t>(alignment, TUTTI_NCCL_RESOURCE_STEP);
    const std::size_t start = (end_ + alignment - 1) / alignment * alignment;
    if (bytes > kMostBytes - start)
      fail(Fault::bad_value, "a buffer of {} bytes takes the resources past {}; register a window instead",
           bytes, kMostBytes);
    end_ = start + bytes;
    return static_cast<ncclDevResourceHandle>(start / TUTTI_NCCL_RESOURCE_STEP);
  }

 private:
  // What a handle can express.
  static constexpr std::size_t kMostBytes = std::size_t{TUTTI_NCCL_RESOURCE_STEP} << 31;

  std::size_t end_ = 0;
};

std::size_t bytes_of_barriers(ncclTeam team, int barriers) {
  if (barriers < 0 || team.nRanks < 1)
    fail(Fault::bad_value, "there cannot be {} barriers for a team of {} ranks", barriers, team.nRanks);
  return times(barriers, TUTTI_NCCL_BARRIER_BYTES(team.nRanks));
}

void refuse_what_is_absent(const ncclDevCommRequirements& needs, bool is_one_team) {
  bool multimem = needs.lsaMultimem;
  for (const auto* team = needs.teamRequirementsList; team != nullptr; team = team->next)
    multimem |= team->multimem;
  if (multimem)
    fail(Fault::unsupported,
         "the requirements ask for multimem, which CPUs lack; leave it out where multimemSupport is false");

  bool gin = needs.ginForceEnable || needs.ginConnectionType != NCCL_GIN_CONNECTION_NONE ||
             needs.ginSignalCount != 0 || needs.ginCounterCount != 0 || needs.railGinBarrierCount != 0 ||
             needs.worldGinBarrierCount != 0 || (needs.barrierCount != 0 && !is_one_team);
  for (const auto* buffer = needs.resourceRequirementsList; buffer != nullptr; buffer = buffer->next)
    gin |= buffer->ginSignalCount != 0 || buffer->ginCounterCount != 0;
  if (gin)
    fail(Fault::unsupported,
         "the requirements need GIN, but kernels on the CPU reach only their LSA team; leave out its "
         "connections, signals, counters and barriers where ginType is NCCL_GIN_TYPE_NONE");
  if (needs.lsaLLA2ABlockCount != 0)
    fail(Fault::unsupported,
         "the requirements ask for LLA2A sessions, which are not offered; write to a window and pass an LSA "
         "barrier");
}

bool create_device_comm(ncclComm_t comm, const ncclDevCommRequirements& needs, ncclDevComm& result) {
  const auto owner = working_comm(comm);
  if (has_real_devices())
    fail(Fault::unsupported, "the device API is not offered on real GPUs; use ncclSend");
  ncclDevComm made{};
  made.rank = owner->rank->comm()->rank();
  made.nRanks = owner->rank->comm()->size();
  const ncclTeam team = lsa_team_of(*owner->rank->comm());
  made.lsaRank = team.rank;
  made.lsaSize = team.nRanks;
  refuse_what_is_absent(needs, made.lsaSize == made.nRanks);

  ResourceLayout layout;
  made.lsaBarrier = {layout.place(bytes_of_barriers(team, needs.lsaBarrierCount), 0), needs.lsaBarrierCount};
  made.hybridLsaBarrier = {layout.place(bytes_of_barriers(team, needs.barrierCount), 0), needs.barrierCount};
  for (const auto* buffer = needs.resourceRequirementsList; buffer != nullptr; buffer = buffer->next) {
    const ncclDevResourceHandle handle = layout.place(buffer->bufferSize, buffer->bufferAlign);
    if (buffer->outBufferHandle != nullptr) *buffer->outBufferHandle = handle;
  }
  made.resourceWindow = WindowView::open_resources(*owner, layout.bytes());
  result = made;
  return owner->blocking;
}

}  // namespace

ncclResult_t pncclDevCommCreateOnCpu(ncclComm_t comm, const ncclDevCommRequirements_t* requirements,
                                     ncclDevComm_t* device_comm) {
  return guard_background(
      [&] {
        require(device_comm, "device_comm") = {};
        return create_device_comm(comm, require(requirements, "requirements"), *device_comm);
      },
      "ncclDevCommCreate");
}

ncclResult_t pncclDevCommDestroyOnCpu(ncclComm_t comm, const ncclDevComm_t* device_comm) {
  return guard(
      [&] { WindowView::close(*comms().find(comm), require(device_comm, "device_comm").resourceWindow); },
      "ncclDevCommDestroy");
}

ncclResult_t pncclLsaBarrierCreateRequirement(ncclTeam_t team, int barriers, ncclLsaBarrierHandle_t* handle,
                                              ncclDevResourceRequirements_t* requirement) {
  return guard([&] {
    require(handle, "handle") = {0, barriers};
    require(requirement, "requirement") = {};
    requirement->bufferSize = bytes_of_barriers(team, barriers);
    requirement->bufferAlign = TUTTI_NCCL_RESOURCE_STEP;
    requirement->outBufferHandle = &handle->bufHandle;
  });
}
