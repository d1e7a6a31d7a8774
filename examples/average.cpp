#include <iostream>
#include <tutti/tutti.hpp>
#include <vector>

int main() try {
  const auto comm = tutti::Communicator::from_env();
  std::vector<float> gradient(1000, static_cast<float>(comm.rank()));
  comm.all_reduce(gradient, TUTTI_AVG);
  if (comm.rank() == 0) std::cout << "average " << gradient[0] << '\n';
} catch (const tutti::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
