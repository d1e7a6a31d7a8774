// A rank of the soak's NCCL jobs. It knows nothing of Tutti.
#include <cuda_runtime.h>
#include <nccl.h>

#include <cstdio>
#include <fstream>

#include "soak/random_call.hpp"
#include "soak/witness.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kMostValues = 500'000;

__global__ void fill(unsigned* values, unsigned count, unsigned salt, unsigned rank) {
  for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += gridDim.x * blockDim.x)
    values[index] = RandomCall::value(salt, rank, index);
}

struct CallFailed : std::runtime_error {
  CallFailed() : runtime_error(ncclGetLastError(nullptr)) {}
};

template <class Status>
void require(Status status) {
  if (status != 0) throw CallFailed();
}

class NcclRank {
 public:
  void run() {
    require(cudaStreamCreate(&stream_));
    require(cudaMalloc(&in_, kMostValues * sizeof(unsigned)));
    require(cudaMalloc(&out_, kMostValues * sizeof(unsigned)));
    ncclComm_t world = nullptr;
    ncclComm_t part = nullptr;
    require(ncclCommInitRank(&world, witness_.ranks, share_id(), witness_.rank));
    require(ncclCommSplit(world, witness_.rank % 2, -witness_.rank, &part, nullptr));
    witness_.report("joined");
    try {
      work(world, part);
      require(ncclCommDestroy(part));
      require(ncclCommDestroy(world));
    } catch (const CallFailed& error) {
      // Peers may be waiting for this rank on the one that has not failed.
      for (ncclComm_t comm : {world, part}) require(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
      witness_.report("error", error.what());
      recover(world);
      for (ncclComm_t comm : {world, part}) require(ncclCommAbort(comm));
    }
    witness_.report_end_of_work();
  }

 private:
  ncclUniqueId share_id() const {
    const std::string file = witness_.folder + "/id";
    ncclUniqueId id{};
    if (witness_.rank == 0) {
      require(ncclGetUniqueId(&id));
      std::ofstream(file).write(id.internal, sizeof id.internal);
    }
    while (!std::ifstream(file).read(id.internal, sizeof id.internal)) usleep(2000);
    return id;
  }

  void work(ncclComm_t world, ncclComm_t part) {
    std::mt19937_64 random(witness_.seed + 1);
    for (unsigned is_over = 0; is_over == 0;) {
      for (int count = 0; count < 4; ++count) {
        witness_.stay_away_if_told();
        step(random, random() % 3 == 0 ? part : world);
      }
      const std::vector<unsigned> votes = gather_from_all(witness_.is_over() ? 1 : 0, world, witness_.ranks);
      is_over = *std::max_element(votes.begin(), votes.end());
    }
  }

  // NCCL has no call that says who has failed, so the program is told, as a job's scheduler would tell it.
  void recover(ncclComm_t world) {
    int excluded = witness_.victim;
    ncclComm_t rest = nullptr;
    require(ncclCommShrink(world, &excluded, 1, &rest, nullptr, NCCL_SHRINK_ABORT));
    std::mt19937_64 random(witness_.seed + 2);
    for (int count = 0; count < 3; ++count) step(random, rest);
    std::string members;
    for (const unsigned rank : gather_from_all(witness_.rank, rest, witness_.ranks - 1))
      members += std::to_string(rank) + ' ';
    require(ncclCommDestroy(rest));
    witness_.report("shrunk", members);
  }

  void step(std::mt19937_64& random, ncclComm_t comm) {
    int rank = 0;
    int ranks = 0;
    require(ncclCommUserRank(comm, &rank));
    require(ncclCommCount(comm, &ranks));
    const RandomCall call(random, RandomCall::scan, rank, ranks);
    fill<<<3, 4, 0, stream_>>>(in_, call.input_count(), call.salt, rank);
    require(issue(call, comm));
    const std::vector<unsigned> expected = call.expected();
    witness_.check(read_output(expected.size()) == expected, call.describe());
  }

  ncclResult_t issue(const RandomCall& call, ncclComm_t comm) {
    const int count = call.count;
    const int root = call.root;
    const ncclDataType_t type = ncclUint32;
    switch (call.kind) {
      case RandomCall::all_reduce: return ncclAllReduce(in_, out_, count, type, ncclSum, comm, stream_);
      case RandomCall::reduce: return ncclReduce(in_, out_, count, type, ncclSum, root, comm, stream_);
      case RandomCall::broadcast: return ncclBroadcast(in_, out_, count, type, root, comm, stream_);
      case RandomCall::all_gather: return ncclAllGather(in_, out_, count, type, comm, stream_);
      case RandomCall::gather: return ncclGather(in_, out_, count, type, root, comm, stream_);
      case RandomCall::scatter: return ncclScatter(in_, out_, count, type, root, comm, stream_);
      case RandomCall::reduce_scatter:
        return ncclReduceScatter(in_, out_, count, type, ncclSum, comm, stream_);
      case RandomCall::all_to_all: return ncclAlltoAll(in_, out_, count, type, comm, stream_);
      default:
        ncclGroupStart();
        ncclSend(in_, count, type, (call.rank + root) % call.ranks, comm, stream_);
        ncclRecv(out_, count, type, (call.rank + call.ranks - root) % call.ranks, comm, stream_);
        return ncclGroupEnd();
    }
  }

  std::vector<unsigned> gather_from_all(unsigned own, ncclComm_t comm, int ranks) {
    require(cudaMemcpy(in_, &own, sizeof own, cudaMemcpyHostToDevice));
    require(ncclAllGather(in_, out_, 1, ncclUint32, comm, stream_));
    return read_output(ranks);
  }

  std::vector<unsigned> read_output(std::size_t count) {
    require(cudaStreamSynchronize(stream_));
    std::vector<unsigned> values(count);
    require(cudaMemcpy(values.data(), out_, count * sizeof(unsigned), cudaMemcpyDeviceToHost));
    return values;
  }

  Witness witness_;
  cudaStream_t stream_ = nullptr;
  unsigned* in_ = nullptr;
  unsigned* out_ = nullptr;
};

}  // namespace
}  // namespace tutti::test

int main() try { tutti::test::NcclRank().run(); } catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
