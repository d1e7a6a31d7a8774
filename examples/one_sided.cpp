// Each rank writes into the window of the next.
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
