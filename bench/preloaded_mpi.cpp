// Times MPI_* beside PMPI_* in one job. It links nothing of Tutti, so any MPI's compiler builds it.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "usage.hpp"

namespace {

constexpr std::array<int, 8> kSizes{8, 128, 1 << 10, 8 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20};
constexpr int kBatches = 9;
constexpr double kBatchSeconds = 0.004;

struct Buffers {
  Buffers(int bytes, bool is_strided) : count(bytes / static_cast<int>(sizeof(float))) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    block = std::max(1, count / ranks);
    counts.assign(ranks, block);
    for (int peer = 0; peer < ranks; ++peer) places.push_back(peer * block);
    in.resize(std::size_t{is_strided ? 2U : 1U} * std::max(count, block * ranks));
    out.resize(in.size());
    if (!is_strided) return;
    MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &type);
    MPI_Type_commit(&type);
  }
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  ~Buffers() {
    if (type != MPI_FLOAT) MPI_Type_free(&type);
  }

  int rank = 0;
  int ranks = 0;
  // The size of a cell is that of the longest buffer.
  int count;
  int block = 0;
  MPI_Datatype type = MPI_FLOAT;
  std::vector<int> counts;
  std::vector<int> places;
  std::vector<float> in;
  std::vector<float> out;
};

// How much of a buffer a call uses on a rank.
enum class Part : char { whole, block, whole_on_root, whole_off_root };

struct Collective {
  const char* name;
  Part in;
  Part out;
  bool moves;
  std::array<std::function<void(Buffers&)>, 2> calls;
};

#define COLLECTIVE(name, in, out, moves, ...)                         \
  Collective {                                                        \
#name, Part::in, Part::out, moves, {                              \
      [](Buffers& b) { PMPI_##name(__VA_ARGS__, MPI_COMM_WORLD); },   \
          [](Buffers& b) { MPI_##name(__VA_ARGS__, MPI_COMM_WORLD); } \
    }                                                                 \
  }
#define IN b.in.data()
#define OUT b.out.data()
#define UNEVEN b.counts.data(), b.places.data(), b.type

std::vector<Collective> collectives() {
  return {
      COLLECTIVE(Allreduce, whole, whole, false, IN, OUT, b.count, MPI_FLOAT, MPI_SUM),
      COLLECTIVE(Reduce, whole, whole_on_root, false, IN, OUT, b.count, MPI_FLOAT, MPI_SUM, 0),
      COLLECTIVE(Reduce_scatter_block, whole, block, false, IN, OUT, b.block, MPI_FLOAT, MPI_SUM),
      COLLECTIVE(Reduce_scatter, whole, block, false, IN, OUT, b.counts.data(), MPI_FLOAT, MPI_SUM),
      COLLECTIVE(Scan, whole, whole, false, IN, OUT, b.count, MPI_FLOAT, MPI_SUM),
      COLLECTIVE(Exscan, whole, whole_off_root, false, IN, OUT, b.count, MPI_FLOAT, MPI_SUM),
      COLLECTIVE(Bcast, whole_on_root, whole_off_root, true, b.rank == 0 ? IN : OUT, b.count, b.type, 0),
      COLLECTIVE(Allgather, block, whole, true, IN, b.block, b.type, OUT, b.block, b.type),
      COLLECTIVE(Allgatherv, block, whole, true, IN, b.block, b.type, OUT, UNEVEN),
      COLLECTIVE(Alltoall, whole, whole, true, IN, b.block, b.type, OUT, b.block, b.type),
      COLLECTIVE(Alltoallv, whole, whole, true, IN, UNEVEN, OUT, UNEVEN),
      COLLECTIVE(Gather, block, whole_on_root, true, IN, b.block, b.type, OUT, b.block, b.type, 0),
      COLLECTIVE(Gatherv, block, whole_on_root, true, IN, b.block, b.type, OUT, UNEVEN, 0),
      COLLECTIVE(Scatter, whole_on_root, block, true, IN, b.block, b.type, OUT, b.block, b.type, 0),
      COLLECTIVE(Scatterv, whole_on_root, block, true, IN, UNEVEN, OUT, b.block, b.type, 0),
  };
}

class Cell {
 public:
  Cell(const Collective& collective, int bytes, bool is_strided, bool touches)
      : collective_(collective), buffers_(bytes, is_strided), touches_(touches) {
    std::array<std::vector<float>, 2> results;
    for (const int side : {0, 1}) {
      std::ranges::fill(buffers_.out, -1.0F);
      for (std::size_t at = 0; at < buffers_.in.size(); ++at)
        buffers_.in[at] = static_cast<float>((at + 7 * buffers_.rank) % 1021);
      collective.calls[side](buffers_);
      results[side].assign(buffers_.out.data(), buffers_.out.data() + length_of(collective.out));
    }
    if (results[0] != results[1])
      throw std::runtime_error(std::string(collective.name) + " differs from MPI's");
  }

  // Of MPI and of Tutti.
  std::array<double, 2> median_microseconds() {
    std::array<int, 2> iterations{2, 2};
    std::array<std::array<double, kBatches>, 2> times{};
    for (const int side : {0, 1})
      while (seconds_for(side, iterations[side]) < kBatchSeconds) iterations[side] *= 2;
    for (int batch = 0; batch < kBatches; ++batch)
      for (const int side : {0, 1})
        times[side][batch] = seconds_for(side, iterations[side]) * 1e6 / iterations[side];
    for (auto& side : times) std::ranges::sort(side);
    return {times[0][kBatches / 2], times[1][kBatches / 2]};
  }

 private:
  std::size_t length_of(Part part) const {
    if (part == Part::block) return buffers_.in.size() / buffers_.ranks;
    return part == (buffers_.rank == 0 ? Part::whole_off_root : Part::whole_on_root) ? 0 : buffers_.in.size();
  }

  // On the slowest rank.
  double seconds_for(int side, int iterations) {
    const std::size_t written = touches_ ? length_of(collective_.in) : 0;
    const std::size_t read = touches_ ? length_of(collective_.out) : 0;
    const auto* const words = reinterpret_cast<const unsigned char*>(buffers_.out.data());
    PMPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int iteration = 0; iteration < iterations; ++iteration) {
      std::fill_n(buffers_.in.data(), written, static_cast<float>(iteration % 100));
      collective_.calls[side](buffers_);
      checksum_ = std::accumulate(words, words + read * sizeof(float), static_cast<unsigned char>(0),
                                  std::bit_xor<unsigned char>());
    }
    double seconds = MPI_Wtime() - start;
    PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
  }

  const Collective& collective_;
  Buffers buffers_;
  bool touches_;
  volatile unsigned char checksum_ = 0;
};

void compare(const std::vector<std::string>& words, bool prints) {
  const auto has = [&](const std::string& word) { return std::ranges::count(words, word) != 0; };
  const std::vector<Collective> all = collectives();
  const bool names_some = std::ranges::any_of(all, [&](const Collective& each) { return has(each.name); });
  if (prints) std::printf("%-21s", has("times") ? "MPI/Tutti, us" : "MPI's time / Tutti's");
  for (const int bytes : kSizes)
    if (prints) std::printf("%*d", has("times") ? 17 : 9, bytes);
  std::vector<double> ratios;
  for (const Collective& collective : all) {
    if ((names_some && !has(collective.name)) || (has("strided") && !collective.moves)) continue;
    if (prints) std::printf("\n%-21s", collective.name);
    for (const int bytes : kSizes) {
      const auto [mpi, tutti] =
          Cell(collective, bytes, has("strided"), !has("untouched")).median_microseconds();
      ratios.push_back(mpi / tutti);
      if (prints && has("times")) std::printf(" %8.2f/%-7.2f", mpi, tutti);
      if (prints && !has("times")) std::printf("%9.2f", mpi / tutti);
    }
  }
  const double logs = std::transform_reduce(ratios.begin(), ratios.end(), 0.0, std::plus(),
                                            [](double ratio) { return std::log(ratio); });
  if (prints)
    std::printf("\ngeometric mean %.2f, least %.2f\n", std::exp(logs / static_cast<double>(ratios.size())),
                std::ranges::min(ratios));
}

}  // namespace

int main(int argc, char** argv) {
  if (tutti::bench::helps(
          argc, argv,
          "Times MPI's collectives on Tutti beside the library's own. An iteration writes the input, calls "
          "and "
          "reads the output.\nThe names of some may follow, `untouched` for the calls alone, `strided` for a "
          "datatype with gaps, and `times` for microseconds.\n"
          "Example: mpirun -n 2 tutti mpi -- preloaded_mpi Allreduce Bcast"))
    return 0;
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try {
    compare({argv + 1, argv + argc}, rank == 0);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s: %s\n", argv[0], error.what()));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
