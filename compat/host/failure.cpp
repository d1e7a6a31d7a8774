#include "host/failure.hpp"

#include <array>
#include <mutex>
#include <set>
#include <string_view>
#include <tutti/error.hpp>
#include <utility>

#include "host/fork.hpp"

namespace tutti::compat {
namespace {

constexpr std::size_t kMostRemembered = 1024;

struct Messages {
  ForkSafeMutex mutex;
  std::string latest;
  std::set<std::string> printed;
};

// Never destroyed, like all state of this layer: threads may still use it while the process exits.
Messages& messages() {
  static auto* const all = new Messages;
  return *all;
}

Fault fault_of(tutti_status status) {
  switch (status) {
    case TUTTI_INVALID_ARGUMENT: return Fault::bad_value;
    case TUTTI_UNSUPPORTED: return Fault::unsupported;
    case TUTTI_MISMATCH: return Fault::mismatch;
    case TUTTI_PEER_LOST: return Fault::peer_lost;
    case TUTTI_TIMEOUT: return Fault::timeout;
    case TUTTI_ABORTED:
    case TUTTI_INTERRUPTED: return Fault::aborted;
    case TUTTI_SYSTEM_ERROR: return Fault::system;
    default: return Fault::internal;
  }
}

Failure failure_of(tutti_status status, std::string_view message, bool printed) {
  if (message.starts_with("tutti_")) message.remove_prefix(message.find(' ') + 1);
  return {fault_of(status), std::string(message), printed};
}

}  // namespace

void require_ok(tutti_status status) {
  if (status != TUTTI_OK) throw failure_of(status, tutti_last_error(), false);
}

void require_done(tutti_status status) {
  if (status != TUTTI_OK) throw failure_of(status, tutti_last_error(), status != TUTTI_INVALID_ARGUMENT);
}

std::optional<Failure> failure_of_work(tutti_status status) {
  if (status == TUTTI_OK || status == TUTTI_ABORTED) return std::nullopt;
  return failure_of(status, tutti_last_error(), status != TUTTI_INVALID_ARGUMENT);
}

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    return failure_of(error.status(), error.what(), false);
  } catch (const std::bad_alloc&) {
    return {Fault::no_memory, "out of memory"};
  } catch (const std::exception& error) {
    return {Fault::system, error.what()};
  } catch (...) {
    return {Fault::internal, "unknown exception"};
  }
}

void warn(const std::string& text) {
  std::unique_lock lock(messages().mutex);
  if (messages().printed.size() == kMostRemembered) messages().printed.clear();
  if (!messages().printed.insert(text).second) return;
  lock.unlock();
  tutti_warn(text.c_str());
}

Fault report(const Failure& failure, const char* function) {
  const std::string text = fmt::format("{}: {}", function, failure.what());
  if (!failure.printed) warn(text);
  const std::lock_guard lock(messages().mutex);
  messages().latest = text;
  return failure.fault;
}

const char* latest_message() {
  thread_local std::array<char, 2048> copy;
  const std::lock_guard lock(messages().mutex);
  copy[messages().latest.copy(copy.data(), copy.size() - 1)] = '\0';
  return copy.data();
}

}  // namespace tutti::compat
