#include "mpi/calls/call.hpp"

#include <fmt/core.h>

namespace tutti::mpi {
namespace {

// The peers learn of these by themselves.
bool is_shared(tutti_status status) {
  return status == TUTTI_MISMATCH || status == TUTTI_PEER_LOST || status == TUTTI_TIMEOUT ||
         status == TUTTI_ABORTED;
}

int code_for(Routine routine, std::string_view reason, Backing* backing) {
  if (backing != nullptr && backing->error_code != 0) return backing->error_code;
  // The name of Tutti's function would only take room from the ranks' in MPI's short text.
  const bool is_own = !reason.starts_with("tutti_");
  if (!is_own) reason.remove_prefix(reason.find(' ') + 1);
  const std::string text = fmt::format("{}: {}", name_of(routine), reason);
  // Tutti has written the others itself.
  if (is_own) tutti_warn(text.c_str());
  const int code = library->make_error_code(text);
  if (backing != nullptr) {
    backing->failure = text;
    backing->error_code = code;
  }
  return code;
}

}  // namespace

[[gnu::noinline]] int raise_current_error(Routine routine, Handle comm, Backing* backing) {
  int code = library->constants.err_other;
  try {
    try {
      throw;
    } catch (const MpiError& error) {
      return error.code;
    } catch (const std::exception& error) {
      const auto* const of_tutti = dynamic_cast<const Error*>(&error);
      code = code_for(routine, error.what(), backing);
      if (backing != nullptr && (of_tutti == nullptr || !is_shared(of_tutti->status())))
        tutti_comm_abort(backing->comm.get());
    }
  } catch (const std::exception&) {
    if (backing != nullptr) tutti_comm_abort(backing->comm.get());
  }
  library->comm_call_errhandler(comm, code);
  return code;
}

}  // namespace tutti::mpi
