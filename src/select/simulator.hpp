// Plays the steps of all ranks against a clock. Links and processors serve one user at a time, in order of
// arrival.
#pragma once

#include "check/plans.hpp"
#include "plan/call_sizes.hpp"
#include "select/machine_model.hpp"

namespace tutti::core {

// Nanoseconds from the start of the call.
struct Timeline {
  enum class Kind : std::uint8_t { copy, reduce, send, receive, wait };
  struct Span {
    int rank;
    Kind kind;
    double start;
    double end;
    std::uint32_t step;
    std::uint32_t round;
    std::size_t bytes;
  };
  struct Flight {
    int from;
    int to;
    double start;
    double end;
  };

  // Only the first ranks and rounds are recorded.
  int ranks = 0;
  std::size_t rounds = 0;
  std::vector<Span> spans;
  std::vector<Flight> flights;
};

struct SimulatedCall {
  // Proved, or built in.
  std::span<const Plan> plans;
  const Topology& topology;
  const CallSizes& sizes;
  Geometry geometry;
};

// Until the last rank is done. Of many rounds it plays the first, and assumes that the rest keep their pace.
double simulate_nanoseconds(const SimulatedCall& call, const MachineModel& model, const Links& links = {},
                            Timeline* timeline = nullptr);

}  // namespace tutti::core
