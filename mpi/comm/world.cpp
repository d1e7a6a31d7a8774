#include "mpi/comm/world.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "mpi/comm/gpus.hpp"
#include "mpi/comm/polling.hpp"

namespace tutti::mpi {
namespace {

// Equal for processes that can share Tutti's memory.
Count key_of_host() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  const std::string network = std::filesystem::read_symlink("/proc/self/ns/net", ignored);
  return static_cast<Count>(std::hash<std::string>()(boot + network + std::string(variable("TUTTI_HOST"))));
}

// An id from a name opens no port. Tutti takes none as a key for TLS, since it cannot know that this name is
// secret.
tutti_status make_id(tutti_id& id, bool is_on_one_host) {
  if (!is_on_one_host || !variable("TUTTI_TLS").empty()) return tutti_id_create(&id);
  std::random_device random;
  return tutti_id_from_name(&id, fmt::format("{} {} {} {}", random(), random(), random(), random()).c_str());
}

}  // namespace

World::World(Handle comm, int rank, int size) {
  struct Offer {
    Unanimous host{key_of_host()};
    Count rank_with_gpu;
    Count rank_with_bad_setting = TUTTI_NO_RANK;
    Count wants_summary = 0;
  } offer{.rank_with_gpu = may_use_gpu_buffers() ? rank : TUTTI_NO_RANK};
  std::array<char, 512> refusal{};
  try {
    offer.wants_summary = Summary::is_requested() ? 1 : 0;
    check(tutti_options_check(nullptr));
  } catch (const Error& error) {
    offer.rank_with_bad_setting = rank;
    std::string_view(error.what()).copy(refusal.data(), refusal.size() - 1);
  }
  take_maxima(entries_of(offer), comm);

  if (const auto culprit = static_cast<int>(offer.rank_with_bad_setting); culprit != TUTTI_NO_RANK) {
    require_success(library->call(Routine::Bcast, refusal.data(), static_cast<int>(refusal.size()),
                                  library->byte, culprit, comm));
    throw Error(TUTTI_INVALID_ARGUMENT,
                fmt::format("rank {} has a bad setting: {}", culprit, refusal.data()));
  }
  if (offer.wants_summary != 0) summary.turn_on();
  if (size == 1) {
    outcome_ = Outcome::one_rank;
  } else if (offer.rank_with_gpu != TUTTI_NO_RANK) {
    outcome_ = Outcome::gpu;
    if (offer.rank_with_gpu == rank)
      tutti_warn(
          fmt::format("all collectives are left to MPI, since rank {} may pass it the memory of a GPU; if it "
                      "never does, set CUDA_VISIBLE_DEVICES or its like to an empty value",
                      rank)
              .c_str());
  } else if (!join(comm, rank, size, offer.host.holds())) {
    outcome_ = Outcome::not_set_up;
  }
}

World::~World() {
  try {
    if (const std::string failure = close(); !failure.empty()) tutti_warn(failure.c_str());
  } catch (const std::exception&) {
    // Memory has run out.
  }
}

bool World::join(Handle comm, int rank, int size, bool is_on_one_host) {
  constexpr const char* kConsequence = "all collectives are left to MPI";
  tutti_id id{};
  if (!have_all_succeeded(rank == 0 ? make_id(id, is_on_one_host) : TUTTI_OK, comm, rank, kConsequence))
    return false;
  require_success(library->call(Routine::Bcast, &id, static_cast<int>(sizeof id), library->byte, 0, comm));

  // All ranks are known to be here, so a long wait means that they cannot reach each other.
  const std::array<const char*, 2> short_wait{"TUTTI_CONNECT_TIMEOUT=60", nullptr};
  tutti_options options = TUTTI_OPTIONS_INIT;
  if (variable("TUTTI_CONNECT_TIMEOUT").empty()) options.variables = short_wait.data();
  auto members = std::make_shared<std::vector<int>>(size);
  std::iota(members->begin(), members->end(), 0);
  hosts_.resize(size);

  const Polling polling(comm, rank);
  tutti_comm* made = nullptr;
  const tutti_status status = tutti_comm_create(&made, &id, rank, size, &options);
  if (status == TUTTI_OK) backing_.emplace(made, std::move(members), 0);
  if (!have_all_succeeded(status, comm, rank, kConsequence)) {
    backing_.reset();
    return false;
  }
  check(tutti_comm_hosts(made, hosts_.data()));
  const std::string_view transport = variable("TUTTI_TRANSPORT");
  pool_.emplace(*backing_,
                std::ranges::count(hosts_, 0) == size && transport != "tcp" && transport != "fabric");
  return true;
}

std::string World::close() {
  if (!pool_ || !backing_->comm) return "";
  const std::string of_others = pool_->close();
  const std::string own = backing_->close();
  return own.empty() ? of_others : own;
}

}  // namespace tutti::mpi
