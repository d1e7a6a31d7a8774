// Where exceptions become status codes.
#pragma once

#include <tutti/tutti.h>

#include "base/error.hpp"

namespace tutti::api {

// Makes the exception being handled this thread's last error.
tutti_status report_current_error(const char* function) noexcept;

template <class Body>
tutti_status guard(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return TUTTI_OK;
  } catch (...) {
    return report_current_error(function);
  }
}

template <class T>
T& require(T* pointer, const char* name) {
  if (pointer == nullptr) core::fail(TUTTI_INVALID_ARGUMENT, "`{}` is NULL", name);
  return *pointer;
}

// A program that was built with a lower TUTTI_MAX_RANKS has a shorter one.
inline void require_job_size(const tutti_job& job, const char* name, int ranks = 1) {
  if (job.size < offsetof(tutti_job, hosts) + ranks * sizeof(int))
    core::fail(TUTTI_INVALID_ARGUMENT, "{}->size is {}; set it to sizeof(tutti_job){}", name, job.size,
               ranks > 1 ? fmt::format(", with a header whose TUTTI_MAX_RANKS is {} or more", ranks) : "");
}

// Clears a handle that the call is to fill, so that a failure leaves it NULL.
template <class T>
T*& result(T** handle, const char* name) {
  return require(handle, name) = nullptr;
}

}  // namespace tutti::api
