// What can go wrong, in words that each vendor's API turns into its own codes.
#pragma once

#include <fmt/core.h>
#include <tutti/tutti.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace tutti::compat {

enum class Fault : std::uint8_t {
  none,
  bad_value,
  null_pointer,
  bad_handle,
  not_found,
  misuse,
  unsupported,
  no_device,
  bad_device,
  no_memory,
  already_registered,
  not_registered,
  capture_forbids,
  capture_failed,
  capture_unjoined,
  capture_crossed,
  capture_implied,
  bad_configuration,
  no_configuration,
  grid_too_large,
  bad_kernel,
  bad_symbol,
  assertion,
  trapped,
  mismatch,
  peer_lost,
  timeout,
  aborted,
  system,
  internal,
};

class Failure : public std::runtime_error {
 public:
  Failure(Fault kind, const std::string& message, bool was_printed = false)
      : std::runtime_error(message), fault(kind), printed(was_printed) {}

  Fault fault;
  bool printed;
};

template <class... Arguments>
[[noreturn]] void fail(Fault fault, fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  throw Failure(fault, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

template <class T>
T& require(T* pointer, const char* name) {
  if (pointer == nullptr) throw Failure(Fault::null_pointer, fmt::format("`{}` is NULL", name));
  return *pointer;
}

// Throws this thread's latest error of the library.
void require_ok(tutti_status status);
// The same for work that was under way, whose failure the library has printed.
void require_done(tutti_status status);
// What it would throw. An abort, which the program itself has asked for, gives none.
std::optional<Failure> failure_of_work(tutti_status status);

// The exception being handled.
Failure current_failure();

// Programs print only fixed strings for error codes, so this prints the message, unless it has done so
// before.
Fault report(const Failure& failure, const char* function);
void warn(const std::string& text);
// Of any thread. It lasts until this thread asks again.
const char* latest_message();

// A failure with one does not stop the others. Throws the first.
template <class List, class Visit>
void visit_all(const List& list, Visit visit) {
  std::exception_ptr first;
  for (const auto& item : list) {
    try {
      visit(item);
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

template <class Body>
Fault attempt(const char* function, Body body) noexcept {
  try {
    try {
      body();
      return Fault::none;
    } catch (...) {
      return report(current_failure(), function);
    }
  } catch (...) {
    return Fault::no_memory;
  }
}

}  // namespace tutti::compat
#pragma GCC visibility pop
