#include "cli/run/python_package.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/process.hpp"
#include "cli/run/processes.hpp"

namespace tutti::cli {
namespace {

// Python itself exits with 1 or 2, and such a failure is for the ranks to show.
constexpr int kPackageIsMissing = 3;

// As python or python3.13t, but not python_job.sh.
bool is_python(const std::string& program) {
  constexpr std::string_view kName = "python";
  const std::string name = std::filesystem::path(program).filename();
  return name.starts_with(kName) && name.find_first_not_of("0123456789.t", kName.size()) == std::string::npos;
}

}  // namespace

void require_python_package(const std::string& program) {
  if (!is_python(program)) return;
  const auto nowhere =
      core::Descriptor::open("open /dev/null", [] { return open("/dev/null", O_RDWR | O_CLOEXEC); });
  const std::string search = fmt::format(
      "import importlib.util, sys; sys.exit(0 if importlib.util.find_spec('tutticcl_entry') else {})",
      kPackageIsMissing);
  Launch launch{{program, "-c", search}, {}, {nowhere.get(), nowhere.get(), nowhere.get()}, {}};
  sigemptyset(&launch.signal_mask);
  int status = 0;
  waitpid(spawn(launch), &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kPackageIsMissing)
    core::fail(
        TUTTI_UNSUPPORTED,
        "--replace-gloo needs the package tutticcl, which '{0}' does not have; run `{0} -m pip install .` "
        "in Tutti's source folder",
        program);
}

}  // namespace tutti::cli
