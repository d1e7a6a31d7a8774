// A rank of the soak's MPI jobs. It knows nothing of Tutti.
#include <mpi.h>

#include <cstdio>

#include "soak/random_call.hpp"
#include "soak/witness.hpp"

namespace tutti::test {
namespace {

int issue(const RandomCall& call, bool uses_counts, std::vector<unsigned>& input,
          std::vector<unsigned>& output, MPI_Comm comm) {
  const int count = call.count;
  const int root = call.root;
  const std::vector<int> all_counts(call.ranks, count);
  std::vector<int> all_places(call.ranks);
  for (int rank = 0; rank < call.ranks; ++rank) all_places[rank] = rank * count;
  const int* counts = all_counts.data();
  const int* places = all_places.data();
  const unsigned* in = input.data();
  unsigned* out = output.data();
  MPI_Datatype type = MPI_UNSIGNED;
  switch (call.kind) {
    case RandomCall::all_reduce: return MPI_Allreduce(in, out, count, type, MPI_SUM, comm);
    case RandomCall::reduce: return MPI_Reduce(in, out, count, type, MPI_SUM, root, comm);
    case RandomCall::broadcast: output = input; return MPI_Bcast(output.data(), count, type, root, comm);
    case RandomCall::all_gather:
      return uses_counts ? MPI_Allgatherv(in, count, type, out, counts, places, type, comm)
                         : MPI_Allgather(in, count, type, out, count, type, comm);
    case RandomCall::gather:
      return uses_counts ? MPI_Gatherv(in, count, type, out, counts, places, type, root, comm)
                         : MPI_Gather(in, count, type, out, count, type, root, comm);
    case RandomCall::scatter:
      return uses_counts ? MPI_Scatterv(in, counts, places, type, out, count, type, root, comm)
                         : MPI_Scatter(in, count, type, out, count, type, root, comm);
    case RandomCall::reduce_scatter:
      return uses_counts ? MPI_Reduce_scatter(in, out, counts, type, MPI_SUM, comm)
                         : MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, comm);
    case RandomCall::all_to_all:
      return uses_counts ? MPI_Alltoallv(in, counts, places, type, out, counts, places, type, comm)
                         : MPI_Alltoall(in, count, type, out, count, type, comm);
    default: return MPI_Scan(in, out, count, type, MPI_SUM, comm);
  }
}

// Returns the first error.
int work(Witness& witness, std::mt19937_64& random, MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  for (int is_over = 0; is_over == 0;) {
    for (int step = 0; step < 4; ++step) {
      witness.stay_away_if_told();
      const RandomCall call(random, RandomCall::shift, rank, witness.ranks);
      std::vector<unsigned> input(call.input_count());
      for (unsigned index = 0; index < input.size(); ++index)
        input[index] = RandomCall::value(call.salt, rank, index);
      const std::vector<unsigned> expected = call.expected();
      std::vector<unsigned> output(expected.size());
      if (const int code = issue(call, random() % 2 == 0, input, output, comm)) return code;
      witness.check(output == expected, call.describe());
    }
    is_over = witness.is_over() ? 1 : 0;
    if (const int code = MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_MAX, comm)) return code;
  }
  return MPI_SUCCESS;
}

int run_rank() {
  Witness witness;
  std::mt19937_64 random(witness.seed + 1);
  MPI_Init(nullptr, nullptr);
  // It uses only one, since MPI cannot tell those who wait on another that this rank has given up.
  MPI_Comm comm = MPI_COMM_WORLD;
  if (random() % 2 == 0) MPI_Comm_split(MPI_COMM_WORLD, 0, -witness.rank, &comm);
  MPI_Barrier(comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  witness.report("joined");
  const int code = work(witness, random, comm);
  witness.report_end_of_work();
  if (code == MPI_SUCCESS) return MPI_Finalize();

  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  witness.report("error", text.data());
  witness.wait_until_over();
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
  return MPI_Comm_call_errhandler(comm, code);
}

}  // namespace
}  // namespace tutti::test

int main() try { return tutti::test::run_rank(); } catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
