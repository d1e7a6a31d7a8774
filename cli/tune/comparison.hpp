// Times every algorithm for one collective, in turns. All ranks take part, and get the same figures.
#pragma once

#include <deque>

#include "cli/bench/timing.hpp"
#include "cli/check/candidate.hpp"

namespace tutti::cli {

struct Result {
  const PlanCandidate* candidate;
  core::Geometry geometry;
  // The median, on the slowest rank.
  double microseconds = 0;
  bool is_wrong = false;
  // While it was timed.
  core::Distance distance = core::Distance::far;
};

class Comparison {
 public:
  // `scenario` gives the topology, the settings and the collective.
  Comparison(const Communicator& world, const Scenario& scenario);

  // Between these two, each candidate has a communicator that is forced to run it.
  void open();
  void close() { comms_.clear(); }
  // Of those that can serve blocks so long, always in one order. The buffers hold task.bytes().
  std::vector<Result> run(const Task& task, std::byte* in, std::byte* out) const;

 private:
  core::Distance measure_distance() const;

  const Communicator& world_;
  const core::Topology& topology_;
  std::deque<PlanCandidate> candidates_;
  std::vector<Communicator> comms_;
};

}  // namespace tutti::cli
