#include <fmt/core.h>

#include <filesystem>
#include <numeric>
#include <tutti/tutti.hpp>

#include "base/text.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/run/run.hpp"

namespace tutti::cli {
namespace {

constexpr std::size_t kLongestFinding = 400;
// Three ranks and their meeting.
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
  static_cast<void>(std::fflush(stdout));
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
  Findings::print(subject, has_passed ? "passed" : "failed");
  if (!has_passed) findings.faults.push_back(fmt::format("the test of {} has failed: {}", subject, reason));
}

void print_list(const char* heading, const std::vector<std::string>& items) {
  if (!items.empty()) fmt::print("\n{}\n", heading);
  for (const std::string& item : items) fmt::print("  - {}\n", core::printable(item, kLongestFinding));
}

}  // namespace

void Findings::print(std::string_view subject, std::string_view finding) {
  fmt::print("  {}\n",
             core::trim(core::printable(fmt::format("{:<22} {}", subject, finding), kLongestFinding)));
}

int doctor(const DoctorOptions& options) {
  if (options.launched) return test_as_rank();
  Findings findings;
  fmt::print("Settings\n");
  const core::Settings settings = examine_settings(findings);
  fmt::print("\nThis host, for tutti {}\n", tutti_version());
  examine_host(findings, settings);

  fmt::print("\nSelf-test, with all ranks on this machine\n");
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

  print_list("To change", findings.faults);
  print_list("Worth knowing", findings.hints);
  if (findings.faults.empty()) fmt::print("\nNothing needs to change.\n");
  return findings.faults.empty() ? kSuccess : kFailure;
}

}  // namespace tutti::cli
