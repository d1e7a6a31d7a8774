// Deals the pieces of long transfers to sockets, so that all of them finish at about the same time.
#pragma once

#include <vector>

#include "net/tcp/send_progress.hpp"

namespace tutti::core {

class RailChooser {
 public:
  struct Piece {
    std::size_t rail;
    std::size_t bytes;
  };

  // A rail is chosen only once it has been reported on.
  void report(std::size_t rail, const SendProgress& progress);
  // The next piece of a transfer of which so much is `left`.
  Piece choose(std::size_t left);

 private:
  struct Meter {
    // In bytes a second. It starts low, and grows with what has arrived.
    double rate() const;

    bool is_open = false;
    SendProgress latest;
    // What has arrived of late, and how long the network has needed for it.
    double bytes = 0;
    Seconds time{};
  };

  std::vector<Meter> meters_;
};

}  // namespace tutti::core
