#pragma once

#include <fmt/core.h>
#include <tutti/tutti.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace tutti::core {

class Error : public std::runtime_error {
 public:
  Error(tutti_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  tutti_status status() const noexcept { return status_; }

 private:
  tutti_status status_;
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
