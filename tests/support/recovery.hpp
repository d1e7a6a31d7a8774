#pragma once

#include "support/job.hpp"

namespace tutti::test {

// What a survivor does after any error.
inline Comm carry_on(const Comm& failed, const Options& options = {}) {
  constexpr int kMostAttempts = 10;
  failed.abort();
  for (int attempt = 1;; ++attempt) {
    try {
      return failed.shrink(failed.failed_ranks(), options);
    } catch (const Error& error) {
      if (attempt == kMostAttempts || error.status() == TUTTI_INVALID_ARGUMENT) throw;
    }
  }
}

}  // namespace tutti::test
