#ifndef TUTTI_ERROR_HPP
#define TUTTI_ERROR_HPP

#include <tutti/tutti.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace tutti {

class Error : public std::runtime_error {
 public:
  Error(tutti_status status, const std::string& message, tutti_cause cause = TUTTI_CAUSE_OTHER)
      : std::runtime_error(message), status_(status), cause_(cause) {}
  tutti_status status() const noexcept { return status_; }
  tutti_cause cause() const noexcept { return cause_; }

 private:
  tutti_status status_;
  tutti_cause cause_;
};

// Throws unless a call of the C interface succeeded.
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
