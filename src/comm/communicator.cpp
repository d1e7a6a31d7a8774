#include "comm/communicator.hpp"

#include "base/trace_format.hpp"
#include "comm/order_notice.hpp"

namespace tutti::core {

namespace {

// Sub-communicators have other shapes as a matter of course, and frameworks make many communicators.
void follow_tuning(Communicator& comm, bool is_world) {
  static std::atomic<bool> warned{false};
  Tuning tuning = Tuning::from_json(*comm.settings.tuning);
  const std::string difference = tuning.difference_from(comm.topology);
  if (difference.empty()) return comm.collectives.selector.follow(std::move(tuning));
  comm.log.write(is_world && comm.rank == 0 && !warned.exchange(true) ? LogLevel::warn : LogLevel::info,
                 "TUTTI_TUNING is not used, since the table was made with {}; run `tutti tune` for this job",
                 difference);
}

}  // namespace

Settings Communicator::prepare(Settings settings) {
  parse_preferences(settings.algorithm);
  if (!settings.tuning) read_tuning(settings);
  prepare_trace_folder(settings.trace_folder);
  // Certificates that cannot be used are refused even if, as it turns out, the network is not needed.
  settings.loaded_tls = TlsContext::of(settings);
  return settings;
}

std::shared_ptr<Communicator> Communicator::create(const JoinRequest& join_request, const Settings& settings,
                                                   std::uint64_t world) {
  std::shared_ptr<const RankResources> resources;
  RankResources joined = join(join_request, settings);
  try {
    resources = std::make_shared<const RankResources>(std::move(joined));
    return std::make_shared<Communicator>(resources, settings, join_request.unique_id, world);
  } catch (...) {
    // The peers have their communicators by now, and their first call is to say why this rank is gone.
    (resources ? *resources : joined)
        .membership->publish_failure(current_error());  // NOLINT(bugprone-use-after-move)
    throw;
  }
}

Communicator::Communicator(std::shared_ptr<const RankResources> owned, Settings own_settings, UniqueId id,
                           std::uint64_t parents_world)
    : CallContext(std::move(owned), std::move(own_settings), parents_world), unique_id(std::move(id)) {
  watch_order_of_sums(*this);
  if (settings.tuning) follow_tuning(*this, world == membership.identity());
  log.write(LogLevel::info, "joined {} ranks on {} processors with {} bytes of staging each and {} kernels",
            topology.ranks(), topology.processors, topology.staging_bytes, best_kernels().instruction_set);
  if (resources.network)
    log.write(LogLevel::info, "the hosts are {}, over {}, and this rank is known to its peers as {}",
              topology.cluster.describe(), resources.network->transport().describe(),
              membership.peer_info(rank).connect_address().describe());
}

}  // namespace tutti::core
