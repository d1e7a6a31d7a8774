// Some calls need facts that only one rank has: pairwise counts, a scalar, where its buffers lie.
// They begin with an ordinary all-to-all of such terms.
#pragma once

#include <vector>

#include "collective/arguments.hpp"
#include "rma/window_table.hpp"

namespace tutti::core {

class Negotiation {
 public:
  Negotiation(int rank, int ranks, const WindowTable& windows, Selector& selector, Executor& executor)
      : rank_(rank),
        windows_(windows),
        selector_(selector),
        executor_(executor),
        offered_(ranks),
        received_(ranks) {}

  // Starts the executor on the exchange.
  void open(const CheckedCall& call, std::uint64_t digest);
  // Once that is done: checks the terms, passes them to the executor, and picks the call's own plan.
  const Choice& close(const CheckedCall& call, Demand demand);

 private:
  // From one rank to one other.
  struct Terms {
    std::uint64_t sends = 0;
    std::uint64_t expects = 0;
    std::uint64_t longest_block = 0;
    Scalar weight;
    WindowAddress in;
    WindowAddress out;
    bool mapped = false;
    bool in_place = false;
  };

  int rank_;
  const WindowTable& windows_;
  Selector& selector_;
  Executor& executor_;
  std::vector<Terms> offered_;
  std::vector<Terms> received_;
  Binding exchange_;
};

}  // namespace tutti::core
