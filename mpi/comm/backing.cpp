#include "mpi/comm/backing.hpp"

#include <fmt/core.h>

#include <limits>

namespace tutti::mpi {

Backing::Backing(tutti_comm* made, Members its_members, Count first_stamp)
    : comm(made), members(std::move(its_members)), stamp(first_stamp) {
  // MPI has no timeouts, and its programs wait for hours while one rank works.
  if (variable("TUTTI_TIMEOUT").empty())
    tutti_comm_set_timeout(made, std::numeric_limits<double>::infinity());
}

std::string Backing::close() {
  if (tutti_comm_destroy(comm.release()) != TUTTI_OK && failure.empty()) failure = tutti_last_error();
  return error_code == 0 ? failure : "";
}

void take_maxima(std::span<Count> entries, Handle comm) {
  require_success(library->call(Routine::Allreduce, library->constants.in_place, entries.data(),
                                static_cast<int>(entries.size()), library->int64, library->max, comm));
}

bool have_all_succeeded(tutti_status status, Handle comm, int rank, const char* consequence) {
  Count last_failed = status == TUTTI_OK ? TUTTI_NO_RANK : rank;
  take_maxima({&last_failed, 1}, comm);
  if (last_failed == rank) tutti_warn(fmt::format("{}: {}", consequence, tutti_last_error()).c_str());
  return last_failed == TUTTI_NO_RANK;
}

}  // namespace tutti::mpi
