#include <array>

#include "api/boundary.hpp"
#include "base/interruption.hpp"
#include "base/types.hpp"

namespace tutti::api {
namespace {

// Has no destructor, so calls made while a thread or the process exits can still report.
thread_local std::array<char, 2048> last_error;

}  // namespace

tutti_status report_current_error(const char* function) noexcept {
  try {
    const core::Error error = core::current_error();
    *fmt::format_to_n(last_error.data(), last_error.size() - 1, "{}: {}", function, error.what()).out = '\0';
    return error.status();
  } catch (...) {
    last_error = {"out of memory"};
    return TUTTI_SYSTEM_ERROR;
  }
}

}  // namespace tutti::api

const char* tutti_version() { return TUTTI_VERSION_TEXT; }
const char* tutti_status_name(tutti_status status) { return tutti::core::status_name(status); }
const char* tutti_last_error() { return tutti::api::last_error.data(); }
size_t tutti_type_size(tutti_type type) {
  return tutti::core::is_known(type) ? tutti::core::kTypes[type].size : 0;
}

tutti_status tutti_set_interrupt_check(int (*check)(void*), void* argument) {
  tutti::core::interrupt_check = {check, argument};
  return TUTTI_OK;
}
