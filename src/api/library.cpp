#include <algorithm>
#include <array>
#include <cstdio>

#include "api/boundary.hpp"
#include "base/interruption.hpp"
#include "base/progress_hook.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "base/types.hpp"
#include "kernels/kernels.hpp"

namespace tutti::api {
namespace {

// Has no destructor, so calls made while a thread or the process exits can still report.
thread_local std::array<char, 2048> last_error;
thread_local tutti_cause last_cause = TUTTI_CAUSE_OTHER;

}  // namespace

tutti_status report_current_error(const char* function) noexcept {
  try {
    const core::Error error = core::current_error();
    error.mark_delivered();
    core::set_text(last_error, fmt::format("{}: {}", function, error.what()));
    last_cause = error.cause();
    return error.status();
  } catch (...) {
    last_error = {"out of memory"};
    last_cause = TUTTI_CAUSE_OTHER;
    return TUTTI_SYSTEM_ERROR;
  }
}

}  // namespace tutti::api

const char* tutti_version() { return TUTTI_VERSION_TEXT; }
const char* tutti_status_name(tutti_status status) { return tutti::core::status_name(status); }
const char* tutti_last_error() { return tutti::api::last_error.data(); }
tutti_cause tutti_last_cause() { return tutti::api::last_cause; }
size_t tutti_type_size(tutti_type type) {
  return tutti::core::is_known(type) ? tutti::core::element_size(type) : 0;
}

tutti_status tutti_type_named(tutti_type* type, const char* name, tutti_type base) {
  using namespace tutti::api;
  return guard([&] { require(type, "type") = tutti::core::named_type(&require(name, "name"), base); });
}

tutti_status tutti_set_interrupt_check(int (*check)(void*), void* argument) {
  tutti::core::interrupt_check = {check, argument};
  return TUTTI_OK;
}

tutti_status tutti_set_progress_hook(void (*hook)(void*), void* argument) {
  tutti::core::progress_hook = {hook, argument};
  return TUTTI_OK;
}

tutti_status tutti_warn(const char* text) {
  return tutti::api::guard([&] {
    const std::string line = fmt::format("tutti: {}\n", &tutti::api::require(text, "text"));
    try {
      if (tutti::core::log_level_in_environment() < tutti::core::LogLevel::warn) return;
    } catch (const tutti::core::Error&) {
      // The text may well be about that malformed variable.
    }
    static_cast<void>(std::fputs(line.c_str(), stderr));
  });
}

tutti_status tutti_reduce_local(const void* in, void* out, size_t count, tutti_type type, tutti_op op) {
  using namespace tutti::core;
  return tutti::api::guard([&] {
    const std::size_t bytes = bytes_of(count, element_size(type));
    const Operator how = operator_of(op, type);
    if (bytes == 0) return;
    auto* const target = &tutti::api::require(static_cast<std::byte*>(out), "out");
    const auto* const source = &tutti::api::require(static_cast<const std::byte*>(in), "in");
    const auto [low, high] =
        std::minmax({reinterpret_cast<std::uintptr_t>(in), reinterpret_cast<std::uintptr_t>(out)});
    if ((low != high && high - low < bytes) || (low | high) % element_size(type) != 0)
      fail(TUTTI_INVALID_ARGUMENT,
           "`in` and `out` must be aligned to their elements, and either equal or apart");
    const ReduceKernel kernel = best_kernels().reduce(base_of(type), how);
    const auto combine = [&](std::size_t first, std::size_t length, int /*thread*/) {
      const std::array<const std::byte*, 2> sources{target + first, source + first};
      kernel({.sources = sources, .out = target + first, .bytes = length, .divisor = 2});
    };
    const auto pool = bytes < kShortestSharedCall ? nullptr : ThreadPool::of_any_rank();
    pool ? pool->split(bytes, kPage, combine) : combine(0, bytes, 0);
  });
}
