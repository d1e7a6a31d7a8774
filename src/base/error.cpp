#include "base/error.hpp"

#include <cerrno>
#include <new>
#include <system_error>

namespace tutti::core {

void throw_formatted(tutti_status status, fmt::string_view format, fmt::format_args arguments) {
  throw Error(status, fmt::vformat(format, arguments));
}

void fail_system(std::string_view action) {
  const int code = errno;
  fail(TUTTI_SYSTEM_ERROR, "cannot {}: {}{}", action, std::generic_category().message(code),
       code == EMFILE ? "; raise the limit with `ulimit -n`" : "");
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    static const Error out_of_memory(TUTTI_SYSTEM_ERROR, "out of memory");
    return out_of_memory;
  } catch (const std::system_error& error) {
    return {TUTTI_SYSTEM_ERROR, error.what()};
  } catch (const std::exception& error) {
    return {TUTTI_INTERNAL_ERROR, error.what()};
  } catch (...) {
    return {TUTTI_INTERNAL_ERROR, "unknown exception"};
  }
}

const char* status_name(tutti_status status) {
  switch (status) {
    case TUTTI_OK: return "ok";
    case TUTTI_INVALID_ARGUMENT: return "invalid argument";
    case TUTTI_UNSUPPORTED: return "unsupported";
    case TUTTI_MISMATCH: return "mismatch";
    case TUTTI_PEER_LOST: return "peer lost";
    case TUTTI_TIMEOUT: return "timeout";
    case TUTTI_ABORTED: return "aborted";
    case TUTTI_SYSTEM_ERROR: return "system error";
    case TUTTI_INTERNAL_ERROR: return "internal error";
    case TUTTI_INTERRUPTED: return "interrupted";
    case TUTTI_REFUTED: return "refuted";
    default: return "unknown status";
  }
}

}  // namespace tutti::core
