// Strikes a job of any front end, and holds it to what the manual promises.
#pragma once

#include "soak/launcher.hpp"

namespace tutti::test {

enum class Verdict : std::uint8_t { passed, failed, hung, left_a_process };

struct Outcome {
  Verdict verdict = Verdict::passed;
  std::int64_t results_checked = 0;
  // For a job that has not passed: why, and all that it has said.
  std::string account;
};

// Call it in a process of its own, which it may leave in other namespaces.
Outcome judge(const Trial& trial, const Launcher& launcher);

}  // namespace tutti::test
