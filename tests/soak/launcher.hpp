// How the jobs of each front end are started.
#pragma once

#include <memory>

#include "soak/trial.hpp"
#include "support/namespaces.hpp"

namespace tutti::test {

struct Launch {
  const Trial& trial;
  std::string folder;
  const TwoHosts* network;
};

class Launcher {
 public:
  virtual ~Launcher() = default;

  // What this machine lacks to run such jobs, or nothing. Call it once, before `start`.
  virtual std::string find_what_is_missing() = 0;
  // Starts a process that runs the job and reports to its ledger, and does not wait for it.
  virtual void start(const Launch& launch) const = 0;
};

std::unique_ptr<Launcher> make_launcher(FrontEnd front_end);

// Unlike a Child, it is for the caller to reap. `body` gives its exit status.
pid_t start_process(const std::function<int()>& body);

}  // namespace tutti::test
