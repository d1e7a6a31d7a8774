// Shows one-sided communication. Each rank writes a number into the next rank's window, and waits for the
// signal that the previous rank has done the same.
//
//   c++ -std=c++20 examples/one_sided.cpp $(pkg-config --cflags --libs tutti) -o one_sided
//   tutti run -n 3 -- ./one_sided
#include <array>
#include <cstdio>
#include <tutti/tutti.hpp>

int main() try {
  const auto comm = tutti::Communicator::from_env();
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  const std::array greeting{100 + comm.rank()};

  const tutti::SharedArray<int> inbox(1);
  tutti_window* window = nullptr;
  comm.register_window(inbox, window);
  comm.put_signal(greeting, next, window);
  comm.wait_signal(previous);
  std::printf("rank %d has %d\n", comm.rank(), inbox[0]);
} catch (const tutti::Error& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
