// Averages an array over all ranks with one all-reduce. This is the simplest Tutti program in C++.
//
//   c++ -std=c++20 examples/average.cpp $(pkg-config --cflags --libs tutti) -o average
//   tutti run -n 4 -- ./average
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
