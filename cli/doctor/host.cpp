#include <fmt/ranges.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/network_text.hpp"
#include "cli/doctor/findings.hpp"
#include "kernels/kernels.hpp"
#include "net/interfaces.hpp"
#include "net/transport.hpp"

namespace tutti::cli {
namespace {

// A child reads its parent, which is no easier than the reading of a sibling.
bool allows_cross_process_reads() {
  pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    pid_t found = 0;
    const iovec to{&found, sizeof found};
    const iovec from{&parent, sizeof parent};
    _exit(process_vm_readv(parent, &to, 1, &from, 1, 0) == sizeof found ? 0 : 1);
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

void examine_processors(Findings& findings) {
  const cpu_set_t allowed = core::allowed_processors();
  const int processors = CPU_COUNT(&allowed);
  const double quota = core::processor_quota().processors;
  const core::CacheSizes caches = core::cache_sizes();
  findings.add("instruction set", core::best_kernels().instruction_set);
  findings.add(
      "processors",
      fmt::format("{}{}", processors, std::isinf(quota) ? "" : fmt::format(", with a quota of {}", quota)));
  findings.add("caches", fmt::format("{} KiB for each core, {} KiB shared", caches.per_core / core::kKiB,
                                     caches.shared / core::kKiB));
  findings.add("cross-process reads",
               fmt::format("{}; Tutti needs none", allows_cross_process_reads() ? "allowed" : "forbidden"));
  if (quota < processors)
    findings.hints.push_back(fmt::format(
        "the control group allows only {} processors' time; more ranks than that will take turns", quota));
}

void examine_limits(Findings& findings, const core::Settings& settings) {
  const auto examine = [&](auto resource, const char* type, char flag, rlim_t ample, const char* need) {
    rlimit limit{};
    getrlimit(resource, &limit);
    findings.add(type,
                 limit.rlim_cur == RLIM_INFINITY ? "no limit" : fmt::format("at most {}", limit.rlim_cur));
    if (limit.rlim_cur < ample) findings.hints.push_back(fmt::format("{}; raise `ulimit -{}`", need, flag));
  };
  const std::size_t segment_bytes = settings.staging_bytes * TUTTI_MAX_LOCAL_RANKS;
  examine(RLIMIT_NOFILE, "open files", 'n', 1024,
          "each communicator takes two file descriptors, and more for each peer on another host");
  examine(RLIMIT_NPROC, "processes", 'u', 1024, "each stream takes a thread");
  examine(RLIMIT_AS, "address space (bytes)", 'v', 4 * segment_bytes,
          "each communicator maps TUTTI_BUFFSIZE bytes for each rank");
  examine(RLIMIT_FSIZE, "file size (bytes)", 'f', segment_bytes,
          "shared memory counts as a file of TUTTI_BUFFSIZE bytes for each rank");
  findings.add("shared memory", "anonymous; the size of /dev/shm does not matter");
}

void examine_interfaces(Findings& findings, const core::Settings& settings) {
  const std::vector<core::Interface> interfaces = core::system_interfaces();
  std::vector<core::Address> chosen;
  try {
    chosen = core::choose_addresses(interfaces, settings);
  } catch (const core::Error& error) {
    (settings.interfaces.empty() ? findings.hints : findings.faults).emplace_back(error.what());
  }
  for (const core::Interface& interface : interfaces) {
    const bool is_first = !chosen.empty() && chosen.front().ip == interface.address.ip;
    findings.add("interface " + interface.name, fmt::format("{}{}{}", core::describe_ip(interface.address.ip),
                                                            interface.has_carrier ? "" : ", no carrier",
                                                            is_first ? ", the first choice" : ""));
  }
  if (!chosen.empty() && chosen.front().is_loopback())
    findings.hints.emplace_back(
        "only loopback is used, so a job cannot span machines; see TUTTI_SOCKET_IFNAME");
}

void examine_transport(Findings& findings, const core::Settings& settings, const core::TransportKind& kind) {
  const bool is_wanted = settings.transport.wire == kind.wire;
  const std::string label = fmt::format("{} providers", kind.name);
  try {
    findings.add(label, fmt::format("{}{}", fmt::join(kind.providers(), ", "),
                                    is_wanted ? "" : " (unused without TUTTI_TRANSPORT)"));
  } catch (const core::Error& error) {
    findings.add(label, "none");
    if (is_wanted) findings.faults.emplace_back(error.what());
  }
}

}  // namespace

void examine_host(Findings& findings, const core::Settings& settings) {
  examine_processors(findings);
  examine_limits(findings, settings);
  examine_interfaces(findings, settings);
  for (const core::TransportKind& kind : core::kTransportKinds) examine_transport(findings, settings, kind);
}

}  // namespace tutti::cli
