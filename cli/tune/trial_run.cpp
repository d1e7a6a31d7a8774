#include "cli/tune/trial_run.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "cli/run/capture.hpp"
#include "cli/run/processes.hpp"

namespace tutti::cli {
namespace {

using core::Descriptor;

constexpr timespec kTick{0, 50'000'000};

void end_descendants() {
  for (std::vector<pid_t> left = descendants(); !left.empty(); left = descendants()) {
    for (const pid_t process : left) kill(process, SIGKILL);
    waitpid(-1, nullptr, 0);
  }
}

}  // namespace

TrialRunner::TrialRunner(std::vector<std::string> command, double timeout_seconds)
    : command_(std::move(command)), timeout_seconds_(timeout_seconds) {
  sigemptyset(&watched_);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) sigaddset(&watched_, signal);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  pthread_sigmask(SIG_BLOCK, &watched_, &original_mask_);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

TrialRun TrialRunner::run(const Assignments& variables) const {
  const Descriptor nothing =
      Descriptor::open("open /dev/null", [] { return open("/dev/null", O_RDONLY | O_CLOEXEC); });
  const Capture output;
  const Capture errors;
  const auto start = core::Clock::now();
  const pid_t child = spawn(
      {command_, {}, {nothing.get(), output.descriptor(), errors.descriptor()}, original_mask_, variables});

  TrialRun run{TrialRun::End::finished, "", 0, "", ""};
  for (int status = 0; run.end == TrialRun::End::finished;) {
    const int signal = sigtimedwait(&watched_, nullptr, &kTick);
    run.seconds = core::Seconds(core::Clock::now() - start).count();
    if (signal > 0 && signal != SIGCHLD) {
      run.end = TrialRun::End::interrupted;
    } else if (output.size() + errors.size() > Capture::kMostBytes) {
      std::tie(run.end, run.cause) = std::pair(TrialRun::End::crashed, "printed over 256 MiB");
    } else if (waitpid(child, &status, WNOHANG) == child) {
      if (status == 0) break;
      std::tie(run.end, run.cause) = std::pair(TrialRun::End::crashed, describe_end(status));
    } else if (run.seconds > timeout_seconds_) {
      std::tie(run.end, run.cause) =
          std::pair(TrialRun::End::timed_out, fmt::format("ran for over {:g} s", timeout_seconds_));
    }
  }
  end_descendants();
  run.output = output.text();
  run.errors = errors.text();
  return run;
}

}  // namespace tutti::cli
