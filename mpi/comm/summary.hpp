// What became of each call, for the summary at exit.
#pragma once

#include <array>
#include <atomic>

#include "mpi/library/library.hpp"

namespace tutti::mpi {

// With all but the first two, the call goes to MPI as it is.
enum class Outcome : std::uint8_t {
  taken,
  ordered_over_mpi,
  little_used,
  one_rank,
  intercommunicator,
  other_job,
  other_operator,
  other_datatype,
  faster_in_mpi,
  invalid,
  gpu,
  not_set_up,
};
inline constexpr std::size_t kOutcomes = static_cast<std::size_t>(Outcome::not_set_up) + 1;

inline bool is_done(Outcome outcome) { return outcome <= Outcome::ordered_over_mpi; }

class Summary {
 public:
  static constexpr const char* kVariable = "TUTTI_MPI_SUMMARY";
  static bool is_requested();

  bool is_on() const { return is_on_.load(std::memory_order_relaxed); }
  void turn_on();
  void count(Routine routine, Outcome outcome) {
    if (is_on()) [[unlikely]]
      counts_[index_of(routine) * kOutcomes + static_cast<std::size_t>(outcome)].fetch_add(
          1, std::memory_order_relaxed);
  }
  // Collective. Rank 0 prints the sums over all ranks.
  void print_for(Handle comm);

 private:
  using Counts = std::array<Count, kProfilingNames.size() * kOutcomes>;

  Counts take_counts();
  static void print(const Counts& counts, std::string_view whose);

  std::atomic<bool> is_on_{false};
  std::array<std::atomic<Count>, std::tuple_size_v<Counts>> counts_{};
};

inline constinit Summary summary;

}  // namespace tutti::mpi
