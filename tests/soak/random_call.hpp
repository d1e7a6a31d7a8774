// The calls of the MPI and NCCL programs, with their definitions written out. All ranks draw them alike.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace tutti::test {

struct RandomCall {
  enum Kind : std::uint8_t {
    all_reduce,
    reduce,
    broadcast,
    all_gather,
    gather,
    scatter,
    reduce_scatter,
    all_to_all,
    scan,
    // Each rank sends to the one that is `root` places further on.
    shift,
  };

  // MPI has no shift among its collectives, and NCCL has no scan.
  RandomCall(std::mt19937_64& random, Kind lacking, int own_rank, int all_ranks)
      : rank(own_rank), ranks(all_ranks) {
    do kind = static_cast<Kind>(random() % (shift + 1));
    while (kind == lacking);
    const std::size_t bound = std::array<std::size_t, 5>{3, 40, 3000, 3000, 100'000}[random() % 5];
    count = static_cast<int>(random() % bound) | 1;
    root = static_cast<int>(random() % ranks);
    salt = static_cast<unsigned>(random());
  }

  // Differs for every call, rank and index.
  static constexpr unsigned value(unsigned of_call, unsigned of_rank, unsigned index) {
    return (index + of_call) * 2654435761U + of_rank * of_rank * 977 + of_rank * 40503;
  }

  int input_count() const {
    return kind == scatter || kind == reduce_scatter || kind == all_to_all ? count * ranks : count;
  }

  // Empty on a rank that gets nothing.
  std::vector<unsigned> expected() const {
    switch (kind) {
      case all_reduce: return sums(ranks, 0);
      case reduce: return rank == root ? sums(ranks, 0) : std::vector<unsigned>{};
      case broadcast: return blocks(root, 1, 0);
      case all_gather: return blocks(0, ranks, 0);
      case gather: return blocks(0, rank == root ? ranks : 0, 0);
      case scatter: return blocks(root, 1, rank);
      case reduce_scatter: return sums(ranks, rank);
      case all_to_all: return blocks(0, ranks, rank);
      case scan: return sums(rank + 1, 0);
      case shift: return blocks((rank + ranks - root) % ranks, 1, 0);
    }
    return {};
  }

  std::string describe() const {
    return "kind " + std::to_string(kind) + ", count " + std::to_string(count) + ", root " +
           std::to_string(root);
  }

  int rank;
  int ranks;
  Kind kind;
  int count;
  int root;
  unsigned salt;

 private:
  // One block of the inputs of several ranks, one after another.
  std::vector<unsigned> blocks(int first_rank, int senders, int block) const {
    std::vector<unsigned> values;
    for (int sender = first_rank; sender < first_rank + senders; ++sender)
      for (int index = 0; index < count; ++index)
        values.push_back(value(salt, sender, block * count + index));
    return values;
  }

  std::vector<unsigned> sums(int senders, int block) const {
    std::vector<unsigned> values(count);
    for (int sender = 0; sender < senders; ++sender)
      for (int index = 0; index < count; ++index) values[index] += value(salt, sender, block * count + index);
    return values;
  }
};

}  // namespace tutti::test
