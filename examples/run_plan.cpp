// Runs an all-reduce by the plan in a file.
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
