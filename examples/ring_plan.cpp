// Writes a ring all-reduce for so many ranks into a plan file.
#include <iostream>
#include <tutti/tutti.hpp>

tutti::Plan ring(int ranks) {
  tutti::Plan plan("my ring", "all_reduce", ranks, {.chunks = ranks});
  for (int chunk = 0; chunk < ranks; ++chunk) {
    int rank = chunk;
    auto sum = plan.input(rank, chunk);
    for (int added = 1; added < ranks; ++added) {
      rank = (rank + 1) % ranks;
      sum = plan.reduce(rank, {sum, plan.input(rank, chunk)});
    }
    plan.output(sum, chunk);
    for (int copies = 1; copies < ranks; ++copies) {
      rank = (rank + 1) % ranks;
      sum = plan.copy(rank, sum);
      plan.output(sum, chunk);
    }
  }
  return plan;
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: ring_plan RANKS FILE\nExample: ring_plan 4 ring.json");
  ring(std::stoi(argv[1])).save(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
