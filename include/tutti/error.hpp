#ifndef TUTTI_ERROR_HPP
#define TUTTI_ERROR_HPP

#include <tutti/tutti.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace tutti {

/// @defgroup errors_cpp Errors
/// The C++ interface reports every failure by throwing tutti::Error.

/// A failed call. `what()` returns the error message.
/// @ingroup errors_cpp
class Error : public std::runtime_error {
 public:
  /// Makes an error with the given status, message and cause.
  Error(tutti_status status, const std::string& message, tutti_cause cause = TUTTI_CAUSE_OTHER)
      : std::runtime_error(message), status_(status), cause_(cause) {}
  /// Returns the status, which says whether the call was refused or the communicator has failed.
  tutti_status status() const noexcept { return status_; }
  /// Returns the cause, which identifies certain refusals.
  tutti_cause cause() const noexcept { return cause_; }

 private:
  tutti_status status_;
  tutti_cause cause_;
};

/// Throws an Error with this thread's latest message unless `status` is #TUTTI_OK. Use it around calls of the
/// C interface.
/// @ingroup errors_cpp
inline void check(tutti_status status) {
  if (status != TUTTI_OK) throw Error(status, tutti_last_error(), tutti_last_cause());
}

namespace detail {

template <auto kDestroy>
struct Destroyer {
  template <class T>
  void operator()(T* handle) const {
    kDestroy(handle);
  }
};

template <class T, auto kDestroy>
using Handle = std::unique_ptr<T, Destroyer<kDestroy>>;

template <class T, class... Parameters, class... Arguments>
T* create(tutti_status (*function)(T**, Parameters...), Arguments... arguments) {
  T* handle = nullptr;
  check(function(&handle, arguments...));
  return handle;
}

}  // namespace detail
}  // namespace tutti

#endif
