// Shows how to write an algorithm of your own. It builds a ring all-reduce for the given number of ranks and
// saves it as a plan file, which `tutti check` proves and run_plan.cpp runs.
//
//   c++ -std=c++20 examples/ring_plan.cpp $(pkg-config --cflags --libs tutti) -o ring_plan
//   ./ring_plan 4 ring.json && tutti check ring.json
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
