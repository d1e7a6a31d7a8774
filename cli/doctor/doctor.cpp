#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>
#include <tutti/tutti.hpp>

#include "base/text.hpp"
#include "cli/common/printing.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/run/run.hpp"

namespace tutti::cli {
namespace {

constexpr std::size_t kLongestFinding = 400;
// Three ranks and their rendezvous.
constexpr int kPortsOfTest = 4;

int test_as_rank() {
  const auto comm = Communicator::from_env({.timeout_seconds = 10});
  for (const int count : {1, 1'000'003}) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), comm.rank());
    comm.all_reduce(values);
    for (int index = 0; index < count; ++index)
      if (values[index] != comm.size() * index + comm.size() * (comm.size() - 1) / 2)
        throw Error(TUTTI_INTERNAL_ERROR, fmt::format("element {} of a sum is wrong", index));
  }
  return kSuccess;
}

void test(Findings& findings, const char* subject, const char* hosts) {
  bool has_passed = false;
  std::string reason = "see its errors above";
  try {
    has_passed =
        run({.shape = {.hosts = hosts},
             .command = {std::filesystem::read_symlink("/proc/self/exe"), "doctor", "--launched"}}) ==
        kSuccess;
  } catch (const std::exception& error) {
    reason = error.what();
  }
  findings.add(subject, has_passed ? "passed" : "failed");
  if (!has_passed) findings.faults.push_back(fmt::format("the test of {} has failed: {}", subject, reason));
}

void report_list(const char* name, const char* heading, const std::vector<std::string>& items) {
  record({{name, items}});
  if (!items.empty()) print_text(fmt::format("\n{}\n", heading));
  for (const std::string& item : items)
    print_text(fmt::format("  - {}\n", core::printable(item, kLongestFinding)));
}

}  // namespace

void Findings::begin(const char* name, std::string_view heading) {
  print_text(fmt::format("{}{}\n", section == nullptr ? "" : "\n", heading));
  section = name;
  record({{section, Json::array()}});
}

void Findings::add(std::string_view subject, std::string_view finding) const {
  record_in(section, {{"subject", subject}, {"finding", finding}});
  print_text(fmt::format(
      "  {}\n", core::trim(core::printable(fmt::format("{:<22} {}", subject, finding), kLongestFinding))));
}

int doctor(const DoctorOptions& options) {
  if (options.launched) return test_as_rank();
  Findings findings;
  record({{"tutti", tutti_version()}});
  findings.begin("settings", "Settings");
  const core::Settings settings = examine_settings(findings);
  findings.begin("host", fmt::format("This host, for tutti {}", tutti_version()));
  examine_host(findings, settings);

  findings.begin("self_test", "Self-test, with all ranks on this machine");
  // These belong to the job that the user has in mind, which the test must neither join nor disturb.
  for (const char* variable : {"TUTTI_MEETING", "NCCL_COMM_ID", "TUTTI_TRACE", "TUTTI_TUNING"})
    unsetenv(variable);
  if (const int ports = settings.ports.last - settings.ports.first + 1;
      settings.ports.first != 0 && ports < kPortsOfTest) {
    findings.hints.push_back(
        fmt::format("{} allows {} of the ports, and each process of a host needs one; the test used others",
                    settings.source_of("TUTTI_PORTS"), ports));
    setenv("TUTTI_PORTS", "auto", 1);
  }
  setenv("TUTTI_CONNECT_TIMEOUT", "10", 1);
  setenv("TUTTI_LOG", "off", 1);
  test(findings, "one host", "3");
  test(findings, "two hosts", "2+1");

  report_list("faults", "To change", findings.faults);
  report_list("hints", "Worth knowing", findings.hints);
  if (findings.faults.empty()) print_text("\nNothing needs to change.\n");
  return findings.faults.empty() ? kSuccess : kFailure;
}

}  // namespace tutti::cli
