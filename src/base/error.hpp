#pragma once

#include <fmt/core.h>
#include <tutti/tutti.h>

#include <atomic>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace tutti::core {

class Error : public std::runtime_error {
 public:
  Error(tutti_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  // A refusal that the caller may want to tell from others.
  Error(tutti_cause cause, const std::string& message)
      : std::runtime_error(message), status_(TUTTI_INVALID_ARGUMENT), cause_(cause) {}
  tutti_status status() const noexcept { return status_; }
  tutti_cause cause() const noexcept { return cause_; }

  // From now on this error and its copies know whether one of them has reached the program.
  void track_delivery() { delivered_ = std::make_shared<std::atomic<bool>>(false); }
  void mark_delivered() const noexcept {
    if (delivered_) delivered_->store(true, std::memory_order_relaxed);
  }
  bool is_delivered() const noexcept { return delivered_ && delivered_->load(std::memory_order_relaxed); }

 private:
  tutti_status status_;
  tutti_cause cause_ = TUTTI_CAUSE_OTHER;
  std::shared_ptr<std::atomic<bool>> delivered_;
};

[[noreturn]] void throw_formatted(tutti_status status, fmt::string_view format, fmt::format_args arguments);

// Arguments pass by value so that a check costs its caller no stack traffic until it fails.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(tutti_status status, fmt::format_string<Args...> format,
                                                 Args... arguments) {  // NOLINT(performance-*)
  throw_formatted(status, format, fmt::make_format_args(arguments...));
}

template <class Number>
void require_range(const char* name, Number value, std::type_identity_t<Number> lowest,
                   std::type_identity_t<Number> highest) {
  if (value < lowest || value > highest)
    fail(TUTTI_INVALID_ARGUMENT, "{} is {}; it must be {} to {}", name, value, lowest, highest);
}

// Reports errno. `action` completes "cannot ...".
[[noreturn]] void fail_system(std::string_view action);

// The exception being handled, as an Error.
Error current_error();

const char* status_name(tutti_status status);

}  // namespace tutti::core
