#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "nccl/window_view.hpp"

namespace tutti::compat::nccl {

Registry<Comm>& comms() {
  static auto* const registry = new Registry<Comm>("communicator");
  return *registry;
}

std::shared_ptr<Comm> ready_comm(ncclComm_t handle) {
  auto comm = comms().find(handle);
  if (!comm->blocking && !is_in_group() && comm->rank->has_tasks())
    fail(Fault::bad_value,
         "the communicator is not ready; poll ncclCommGetAsyncError until it gives ncclSuccess");
  return comm;
}

std::shared_ptr<Comm> working_comm(ncclComm_t handle) {
  auto comm = ready_comm(handle);
  if (comm->finalized.load(std::memory_order_relaxed)) fail(Fault::misuse, "the communicator is finalized");
  if (comm->revoked.load(std::memory_order_relaxed))
    fail(Fault::misuse, "the communicator is revoked; shrink, split or destroy it");
  return comm;
}

namespace {

bool is_blocking(const ncclConfig_t* given, bool by_default) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (given != nullptr) {
    if (given->size < offsetof(ncclConfig_t, blocking) + sizeof given->blocking ||
        given->magic != NCCL_API_MAGIC)
      fail(Fault::bad_value, "the config is not initialised; start from NCCL_CONFIG_INITIALIZER");
    // What an older version lacks may lie in its padding.
    const std::size_t known = given->version < NCCL_VERSION(2, 17, 0) ? offsetof(ncclConfig_t, cgaClusterSize)
                              : given->version < NCCL_VERSION(2, 18, 0)
                                  ? offsetof(ncclConfig_t, splitShare)
                                  : offsetof(ncclConfig_t, trafficClass);
    std::memcpy(&config, given, std::min(given->size, known));
  }
  const auto require_within = [](const char* name, int value, int least, int most) {
    if (value != NCCL_CONFIG_UNDEF_INT && (value < least || value > most))
      fail(Fault::bad_value, "the config's {} is {}; it must be {} to {}", name, value, least, most);
  };
  require_within("blocking", config.blocking, 0, 1);
  require_within("splitShare", config.splitShare, 0, 1);
  require_within("minCTAs", config.minCTAs, 1, INT_MAX);
  require_within("maxCTAs", config.maxCTAs, 1, INT_MAX);

  const char* const forced = std::getenv("NCCL_COMM_BLOCKING");
  if (forced != nullptr && (std::strcmp(forced, "0") == 0 || std::strcmp(forced, "1") == 0))
    return *forced == '1';
  return config.blocking == NCCL_CONFIG_UNDEF_INT ? by_default : config.blocking == 1;
}

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The library leaves NCCL_ALGO alone unless it is handed over, lest it change the sums of other programs.
class NcclOptions {
 public:
  NcclOptions() {
    if (!variable("NCCL_ALGO").empty() && variable("TUTTI_ALGO").empty() && variable("HCCL_ALGO").empty())
      algorithm_ = "NCCL_ALGO=" + variable("NCCL_ALGO");
    variables_.front() = algorithm_.empty() ? nullptr : algorithm_.c_str();
    options_.variables = variables_.data();
  }
  NcclOptions(const NcclOptions&) = delete;
  NcclOptions& operator=(const NcclOptions&) = delete;

  const tutti_options* get() const { return &options_; }

 private:
  std::string algorithm_;
  std::array<const char*, 2> variables_{};
  tutti_options options_ = TUTTI_OPTIONS_INIT;
};

// With NCCL_COMM_ID every process gets the same id. One that names no host is left from another cluster.
ncclUniqueId unique_id() {
  const std::string address = variable("TUTTI_MEETING").empty() ? variable("NCCL_COMM_ID") : "";
  tutti_id id{};
  if (address.empty() || tutti_id_from_address(&id, address.c_str()) != TUTTI_OK) id = tutti::create_id();
  return std::bit_cast<ncclUniqueId>(id);
}

bool init_rank(ncclComm_t* result, int ranks, const ncclUniqueId& id, int rank, const ncclConfig_t* config) {
  require(result, "comm") = nullptr;
  if (ranks < 1 || rank < 0 || rank >= ranks)
    fail(Fault::bad_value, "rank {} of {} does not exist", rank, ranks);
  const auto comm =
      std::make_shared<Comm>(std::make_shared<Rank>(current_device(kVendor)), is_blocking(config, true));
  comm->rank->join(*comm->rank, [=, secret = std::bit_cast<tutti_id>(id)](tutti_comm** made) {
    return tutti_comm_create(made, &secret, rank, ranks, NcclOptions().get());
  });
  // The handle exists at once, so that another thread can abort the wait.
  *result = comms().add<ncclComm_t>(comm);
  if (comm->blocking) await_joining(comm->rank);
  return comm->blocking;
}

// `child` is null for a rank that only takes part. Returns whether the call has blocked.
template <class Make>
bool derive(const Comm& parent, ncclComm_t* child, const ncclConfig_t* config, const Make& make) {
  const auto made = std::make_shared<Comm>(std::make_shared<Rank>(parent.rank->device()),
                                           is_blocking(config, parent.blocking));
  made->rank->join(*parent.rank, [make, whole = parent.rank->comm()](tutti_comm** part) {
    return make(whole->get(), part);
  });
  if (child != nullptr) *child = comms().add<ncclComm_t>(made);
  if (parent.blocking) await_joining(made->rank);
  return parent.blocking;
}

void close(const Comm& comm) {
  WindowView::close_all(comm);
  comm.rank->close();
}

// NCCL takes every int but one as a color, and the library only half of them. So a color is replaced by the
// first rank that has it.
tutti_status split(tutti_comm* whole, tutti_comm** part, int color, int key) {
  std::vector<int> colors(tutti_comm_size(whole));
  // A type of its own keeps it from pairing with an all-gather of the program's.
  tutti_type type = TUTTI_I32;
  require_ok(tutti_type_named(&type, "color of a split", TUTTI_I32));
  require_done(tutti_all_gather(whole, &color, colors.data(), 1, type));
  const auto first = static_cast<int>(std::ranges::find(colors, color) - colors.begin());
  return tutti_comm_split(whole, part, color == NCCL_SPLIT_NOCOLOR ? TUTTI_NO_COLOR : first, key, nullptr);
}

// A split is a call on its parent, so a revoked one is first replaced by a fresh copy.
tutti_status split_revoked(tutti_comm* revoked, tutti_comm** part, int color, int key) {
  tutti_comm* fresh = nullptr;
  if (const tutti_status status = tutti_comm_shrink(revoked, &fresh, nullptr, 0, nullptr); status != TUTTI_OK)
    return status;
  return split(Communicator(fresh).get(), part, color, key);
}

}  // namespace
}  // namespace tutti::compat::nccl

using namespace tutti::compat;
using namespace tutti::compat::nccl;

ncclResult_t pncclGetUniqueId(ncclUniqueId* id) {
  return guard([&] { require(id, "id") = unique_id(); });
}

ncclResult_t pncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return guard_background([&] { return init_rank(comm, ranks, id, rank, nullptr); });
}

ncclResult_t pncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                     ncclConfig_t* config) {
  return guard_background([&] { return init_rank(comm, ranks, id, rank, config); });
}

// All ranks have the same ids, and one is enough.
ncclResult_t pncclCommInitRankScalable(ncclComm_t* comm, int ranks, int rank, int id_count, ncclUniqueId* ids,
                                       ncclConfig_t* config) {
  return guard_background([&] {
    if (id_count < 1) fail(Fault::bad_value, "there are {} ids; give at least one", id_count);
    return init_rank(comm, ranks, require(ids, "ids"), rank, config);
  });
}

ncclResult_t pncclCommInitAll(ncclComm_t* results, int ranks, const int* devices) {
  return guard([&] {
    require(results, "comms");
    for (const auto& rank : Rank::create_all(kVendor, ranks, devices, NcclOptions().get()))
      *results++ = comms().add<ncclComm_t>(std::make_shared<Comm>(rank, true));
  });
}

ncclResult_t pncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config) {
  return guard_background([&] {
    require(child, "child") = nullptr;
    const auto parent = ready_comm(comm);
    return derive(*parent, color == NCCL_SPLIT_NOCOLOR ? nullptr : child, config,
                  [=, is_revoked = parent->revoked.load()](tutti_comm* whole, tutti_comm** part) {
                    return is_revoked ? split_revoked(whole, part, color, key)
                                      : split(whole, part, color, key);
                  });
  });
}

ncclResult_t pncclCommRevoke(ncclComm_t comm, int flags) {
  if (comm == nullptr) return ncclSuccess;
  return guard([&] {
    if (flags != NCCL_REVOKE_DEFAULT)
      fail(Fault::bad_value, "the flags are {}; give NCCL_REVOKE_DEFAULT", flags);
    const auto revoked = comms().find(comm);
    if (!revoked->rank->has_joined_within({}))
      fail(Fault::bad_value, "the communicator is still being made; abort it instead");
    if (revoked->finalized || revoked->revoked.exchange(true))
      fail(Fault::bad_value, "the communicator is revoked or finalized already");
    revoked->rank->cancel_work();
  });
}

ncclResult_t pncclCommShrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* child,
                             ncclConfig_t* config, int flags) {
  return guard_background([&] {
    require(child, "child") = nullptr;
    const auto parent = ready_comm(comm);
    const auto whole = parent->rank->comm();
    if (flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT)
      fail(Fault::bad_value, "the flags are {}; give NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT", flags);
    if (count < 1 || count >= whole->size())
      fail(Fault::bad_value, "{} of {} ranks are excluded; exclude at least one, and not all", count,
           whole->size());
    const std::vector<int> ranks(&require(excluded, "excluded"), excluded + count);
    for (const int rank : ranks)
      if (rank < 0 || rank >= whole->size() || rank == whole->rank())
        fail(Fault::bad_value, "rank {} cannot be excluded; list other ranks from 0 to {}", rank,
             whole->size() - 1);
    if (flags == NCCL_SHRINK_ABORT) parent->rank->cancel_work();
    return derive(*parent, child, config, [=](tutti_comm* old, tutti_comm** rest) {
      return tutti_comm_shrink(old, rest, ranks.data(), count, nullptr);
    });
  });
}

ncclResult_t pncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id) {
  return guard([&] {
    ready_comm(comm);
    require(id, "id") = unique_id();
  });
}

ncclResult_t pncclCommGrow(ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* child,
                           ncclConfig_t* config) {
  return guard_background([&] {
    require(child, "child") = nullptr;
    if (comm == nullptr) return init_rank(child, ranks, require(id, "id"), rank, config);
    const auto parent = working_comm(comm);
    if (rank != -1) fail(Fault::bad_value, "the rank is {}; a rank of the old communicator gives -1", rank);
    if (const int old = parent->rank->comm()->size(); ranks <= old)
      fail(Fault::bad_value, "the new size is {}; it must be above the old one, {}", ranks, old);
    const auto secret = id == nullptr ? std::nullopt : std::optional(std::bit_cast<tutti_id>(*id));
    return derive(*parent, child, config, [=](tutti_comm* old, tutti_comm** larger) {
      return tutti_comm_grow(old, larger, secret ? &*secret : nullptr, ranks, nullptr);
    });
  });
}

ncclResult_t pncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guard_background([&] {
    const auto finalized = ready_comm(comm);
    if (finalized->revoked) fail(Fault::misuse, "the communicator is revoked; destroy it without finalizing");
    if (finalized->finalized.exchange(true)) fail(Fault::bad_value, "the communicator is finalized already");
    at_end_of_group([rank = finalized->rank, blocking = finalized->blocking] {
      blocking ? rank->flush() : static_cast<void>(rank->start([rank] { rank->await_work(); }));
    });
    return finalized->blocking;
  });
}

ncclResult_t pncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr || is_inherited(comm)) return ncclSuccess;
  return guard([&] {
    comms().find(comm);
    // Until it has ended, a watchdog can still abort it.
    at_end_of_group([comm] {
      comms().find(comm)->rank->flush();
      close(*comms().take(comm));
    });
  });
}

ncclResult_t pncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr || is_inherited(comm)) return ncclSuccess;
  return guard([&] {
    const auto aborted = comms().take(comm);
    aborted->rank->abort();
    close(*aborted);
  });
}

ncclResult_t pncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return guard([&] {
    require(state, "state");
    const auto asked = comms().find(comm);
    // A blocking call returns a moment before its task is removed from the queue.
    const bool is_busy = asked->blocking ? !asked->rank->has_joined_within({}) : asked->rank->has_tasks();
    *state = asked->revoked
                 ? ncclSuccess
                 : result_of(attempt("ncclCommGetAsyncError", [&] { asked->rank->check_health(); }));
    if (*state == ncclSuccess && is_busy) *state = ncclInProgress;
  });
}

ncclResult_t pncclCommCount(ncclComm_t comm, int* ranks) {
  return guard([&] { require(ranks, "ranks") = ready_comm(comm)->rank->comm()->size(); });
}

ncclResult_t pncclCommUserRank(ncclComm_t comm, int* rank) {
  return guard([&] { require(rank, "rank") = ready_comm(comm)->rank->comm()->rank(); });
}

ncclResult_t pncclCommCuDevice(ncclComm_t comm, int* device) {
  return guard([&] { require(device, "device") = ready_comm(comm)->rank->device().ordinal; });
}
