// Loads an all-reduce algorithm from a plan file, proves it, and runs it. The job must have as many ranks as
// the plan.
//
//   c++ -std=c++20 examples/run_plan.cpp $(pkg-config --cflags --libs tutti) -o run_plan
//   tutti run -n 2 -- ./run_plan examples/pair_plan.json
#include <iostream>
#include <tutti/tutti.hpp>

int main(int argc, char** argv) try {
  if (argc != 2 || *argv[1] == '-')
    throw std::runtime_error("usage: run_plan FILE\nExample: run_plan pair_plan.json");
  const auto comm = tutti::Communicator::from_env();
  const tutti::ProvedPlan plan(tutti::Plan::load(argv[1]), comm);
  plan.use_on(comm);

  std::vector<int> values(1000, comm.rank());
  comm.all_reduce(values);
  if (comm.rank() == 0) std::cout << "sum " << values.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
