// Kernels that use NCCL's device API on three ranks. Usage: device_api SCENARIO [threads]
#include <nccl_device.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) \
  if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(2)
#define OK(call) CHECK((call) == 0)

constexpr int kRanks = 3;
constexpr int kBlocks = 3;
constexpr int kCount = 1001;
constexpr int kRounds = 7;

// Each rank sums a share of all windows, and writes the sums back to all.
__global__ void sum(ncclDevComm comm, ncclSymPtr<int> values) {
  ncclLsaBarrierSession<ncclCoopCta> barrier(ncclCoopCta(), comm, ncclTeamTagLsa(), blockIdx.x);
  barrier.sync(ncclCoopCta(), cuda::memory_order_acq_rel);
  const int first = threadIdx.x + blockDim.x * (comm.rank + comm.nRanks * blockIdx.x);
  for (int at = first; at < kCount; at += blockDim.x * gridDim.x * comm.nRanks) {
    int total = 0;
    for (int peer = 0; peer < comm.lsaSize; ++peer) total += *(values + at).lsaPtr(peer);
    for (int peer = 0; peer < comm.nRanks; ++peer) values.peerPtr(peer)[at] = total;
  }
  barrier.arrive(ncclCoopCta(), cuda::memory_order_release);
  barrier.wait(ncclCoopCta(), cuda::memory_order_acquire);
}

// Each tile passes its lanes' numbers to the next rank, behind a barrier of its own.
__global__ void pass_on(ncclDevComm comm, ncclLsaBarrierHandle barriers, ncclDevResourceHandle inbox,
                        int* got) {
  const ncclCoopTile<8> tile;
  const ncclTeam team = ncclTeamLsa(comm);
  ncclLsaBarrierSession<ncclCoopTile<8>> barrier(tile, comm, team, barriers, threadIdx.x / 8);
  const int next = (team.rank + 1) % team.nRanks;
  static_cast<int*>(ncclGetResourceBufferLsaPointer(comm, inbox, next))[threadIdx.x] =
      100 * comm.rank + threadIdx.x;
  barrier.sync(tile, cuda::memory_order_acq_rel);
  got[threadIdx.x] = static_cast<int*>(ncclGetResourceBufferLocalPointer(comm, inbox))[threadIdx.x ^ 7];
}

__global__ void touch(ncclWindow_t window, int peer) {
  ++*static_cast<int*>(ncclGetLsaPointer(window, 0, peer));
}

__global__ void use_network(ncclDevComm comm, ncclWindow_t window) {
  ncclGin(comm, 0).put(ncclTeamWorld(comm), 0, window, 0, window, 0, 4, ncclGin_SignalInc{0});
}

void run(const std::string& scenario, ncclUniqueId id, int rank) {
  ncclComm_t comm;
  ncclWindow_t window;
  ncclDevComm on_device;
  int* values;
  int* got;
  OK(cudaSetDevice(rank));
  OK(ncclCommInitRank(&comm, kRanks, id, rank));
  OK(cudaMalloc(&got, 40 * sizeof(int)));
  OK(ncclMemAlloc(reinterpret_cast<void**>(&values), kCount * sizeof(int)));
  OK(ncclCommWindowRegister(comm, values, kCount * sizeof(int), &window, NCCL_WIN_COLL_SYMMETRIC));

  ncclLsaBarrierHandle barriers;
  ncclDevResourceHandle inbox;
  ncclDevResourceRequirements for_barriers;
  ncclDevResourceRequirements for_inbox = {&for_barriers, 40 * sizeof(int), 256, &inbox};
  OK(ncclLsaBarrierCreateRequirement(ncclTeamLsa(comm), 5, &barriers, &for_barriers));
  ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  needs.lsaBarrierCount = kBlocks;
  needs.resourceRequirementsList = &for_inbox;
  OK(ncclDevCommCreate(comm, &needs, &on_device));

  const auto expect_failure = [] { CHECK(cudaDeviceSynchronize() == cudaErrorLaunchFailure); };
  if (scenario == "sums") {
    for (int at = 0; at < kCount; ++at) values[at] = at * (rank + 1);
    pass_on<<<1, 40>>>(on_device, barriers, inbox, got);
    for (int round = 0; round < kRounds; ++round) sum<<<kBlocks, 37>>>(on_device, window);
    // The kernels may still be queued.
    OK(ncclDevCommDestroy(comm, &on_device));
    OK(ncclCommDestroy(comm));
    OK(cudaDeviceSynchronize());
    for (int at = 0; at < kCount; ++at) CHECK(values[at] == at * 6 * 729);
    for (int at = 0; at < 40; ++at) CHECK(got[at] == 100 * ((rank + 2) % kRanks) + (at ^ 7));
    return;
  }
  if (scenario == "misuse") {
    ncclWindow_t unreachable;
    OK(ncclCommWindowRegister(comm, rank == 1 ? got : values, 4, &unreachable, 0));
    for (const int peer : {kRanks, -1}) touch<<<1, 1>>>(window, peer), expect_failure();
    touch<<<1, 1>>>(unreachable, 0), expect_failure();
    touch<<<1, 1>>>(nullptr, 0), expect_failure();
    use_network<<<1, 1>>>(on_device, window), expect_failure();
    sum<<<kBlocks + 1, 5>>>(on_device, window), expect_failure();
    OK(ncclCommWindowDeregister(comm, window));
    touch<<<1, 1>>>(window, 0), expect_failure();
    OK(ncclCommDestroy(comm));
    return;
  }
  // Rank 1 never launches its kernel.
  ncclResult_t state = ncclSuccess;
  if (rank == 1) {
    OK(ncclAllReduce(got, got, 1, ncclInt, ncclSum, comm, nullptr));
    OK(cudaDeviceSynchronize());
    usleep(50'000);
    if (scenario == "dies") raise(SIGKILL);
    while (scenario != "aborts" && state == ncclSuccess) usleep(1000), ncclCommGetAsyncError(comm, &state);
    OK(ncclCommAbort(comm));
    return;
  }
  OK(ncclAllReduce(got, got, 1, ncclInt, ncclSum, comm, nullptr));
  OK(cudaDeviceSynchronize());
  sum<<<kBlocks, 37>>>(on_device, window);
  if (scenario == "is_given_up_on") {
    usleep(100'000);
    OK(ncclCommAbort(comm));
    return expect_failure();
  }
  expect_failure();
  OK(ncclCommGetAsyncError(comm, &state));
  CHECK(state == (scenario == "is_late" ? ncclTimeout : ncclRemoteError));
  OK(ncclCommAbort(comm));
}

int main(int count, char** words) {
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  std::vector<std::thread> threads;
  for (int rank = 0; rank < kRanks; ++rank) {
    if (count > 2)
      threads.emplace_back(run, words[1], id, rank);
    else if (fork() == 0)
      return run(words[1], id, rank), 0;
  }
  for (std::thread& thread : threads) thread.join();
  int failures = 0;
  for (int status = 0; wait(&status) > 0;) failures += status != 0;
  return failures;
}
