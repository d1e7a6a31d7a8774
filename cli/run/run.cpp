#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "bootstrap/launcher/report.hpp"
#include "bootstrap/server.hpp"
#include "cli/run/compat.hpp"
#include "cli/run/output.hpp"
#include "cli/run/port.hpp"
#include "cli/run/processes.hpp"
#include "cli/run/python_package.hpp"
#include "cli/run/rank_variables.hpp"
#include "cli/run/run.hpp"

namespace tutti::cli {
namespace {

using core::Clock;
using core::Descriptor;

// Survivors can name a lost peer before they are told to end, even if a failed start-up holds them first.
constexpr std::chrono::milliseconds kTimeToNotice{1000};
static_assert(kTimeToNotice >= 2 * core::kGraceForLatecomers);
constexpr std::chrono::seconds kTimeToEnd{3};
constexpr int kTickMilliseconds = 20;

template <class Value>
void set_variable(const char* name, const Value& value) {
  if (setenv(name, fmt::to_string(value).c_str(), 1) != 0) core::fail_system("set a variable");
}

// All ranks stay in this process's group, so the terminal's signals and job control reach them directly.
class Job {
 public:
  explicit Job(const RunOptions& options) : options_(options) {
    sigset_t watched;
    sigemptyset(&watched);
    for (const int signal : {SIGCHLD, SIGPIPE, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2})
      sigaddset(&watched, signal);
    static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
    // A later job of this process would find them blocked already, and pass that on to its ranks.
    static const sigset_t inherited = [&] {
      sigset_t mask;
      pthread_sigmask(SIG_BLOCK, &watched, &mask);
      return mask;
    }();
    original_mask_ = inherited;
    signals_ =
        Descriptor::open("watch signals", [&] { return signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK); });
    // What a rank leaves behind becomes this process's child, and so can still be ended.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  void start() {
    const std::vector<RankVariables> ranks = variables_of_ranks(options_.shape, port_.port());
    const std::vector<Cores> shares = share_cores(cores_to_bind_to(), static_cast<int>(ranks.size()));
    if (core::environment("OMP_NUM_THREADS").empty()) set_variable("OMP_NUM_THREADS", shares.front().size());
    set_variable(core::RankReports::kVariable, reports_.name());
    try {
      for (std::size_t index = 0; index < ranks.size(); ++index)
        start_rank(ranks[index], options_.shape.bind ? shares[index] : Cores{});
    } catch (...) {
      for (const pid_t process : descendants()) kill(process, SIGKILL);
      throw;
    }
  }

  int supervise() {
    while (running() > 0 || (ending_since_ && !descendants().empty())) {
      std::vector<pollfd> watched{{signals_.get(), POLLIN, 0}, {queue_.blocked_descriptor(), POLLOUT, 0}};
      for (const OutputPipe& pipe : pipes_)
        watched.push_back({queue_.full() ? -1 : pipe.descriptor(), POLLIN, 0});
      poll(watched.data(), watched.size(), ending_since_ ? kTickMilliseconds : -1);
      queue_.flush();
      for (std::size_t index = 0; index < pipes_.size(); ++index)
        if (watched[index + 2].revents != 0) pipes_[index].read_some();
      forward_signals();
      reap();
      if (ending_since_) end_survivors(Clock::now() - *ending_since_);
    }
    if (const auto report = failed_ ? std::nullopt : reports_.first()) {
      for (OutputPipe& pipe : pipes_) pipe.drain();
      errors_.write(
          this, "tutti run: ",
          fmt::format("the job has failed, although every rank exited with status 0: {}\n", *report));
      failed_ = true;
    }
    finish_output();
    return failed_ ? kFailure : kSuccess;
  }

 private:
  struct Rank {
    int number;
    // 0 once it has ended.
    pid_t pid;
    std::vector<OutputPipe*> pipes;
  };

  void start_rank(const RankVariables& own, const Cores& cores) {
    const int number = own.rank;
    Launch launch{options_.command,
                  cores,
                  {STDIN_FILENO, options_.output, STDERR_FILENO},
                  original_mask_,
                  own.variables};
    Rank rank{number, 0, {}};
    std::array<Descriptor, 3> ends;
    if (number != 0)
      ends[STDIN_FILENO] =
          Descriptor::open("open /dev/null", [] { return open("/dev/null", O_RDONLY | O_CLOEXEC); });
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      // Prompts, progress bars and debuggers need the terminal itself.
      if (number == 0 && !options_.tag_output && isatty(launch.streams[stream]) != 0) continue;
      rank.pipes.push_back(&pipes_.emplace_back(stream == STDOUT_FILENO ? output_ : errors_,
                                                options_.tag_output ? fmt::format("[{}] ", number) : ""));
      ends[stream] = rank.pipes.back()->take_write_end();
    }
    for (std::size_t stream = 0; stream < ends.size(); ++stream)
      if (ends[stream]) launch.streams[stream] = ends[stream].get();
    rank.pid = spawn(launch);
    ranks_.push_back(rank);
  }

  std::ptrdiff_t running() const {
    return std::ranges::count_if(ranks_, [](const Rank& rank) { return rank.pid != 0; });
  }

  // A reader that has stalled is waited for, unless a signal has asked the job to end.
  void finish_output() {
    for (OutputPipe& pipe : pipes_) pipe.drain();
    while (queue_.blocked_descriptor() >= 0) {
      pollfd writable{queue_.blocked_descriptor(), POLLOUT, 0};
      if (poll(&writable, 1, kTimeToNotice.count()) <= 0 && interrupted_) return;
      queue_.flush();
      forward_signals();
    }
  }

  void forward_signals() {
    for (signalfd_siginfo caught{}; read(signals_.get(), &caught, sizeof caught) > 0;) {
      const auto signal = static_cast<int>(caught.ssi_signo);
      interrupted_ |= signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
      // The terminal has sent its keys' signals to the ranks already, but a hang-up may come only here.
      if (signal == SIGCHLD || signal == SIGPIPE || (caught.ssi_code == SI_KERNEL && signal != SIGHUP))
        continue;
      for (const Rank& rank : ranks_)
        if (rank.pid != 0) kill(rank.pid, signal);
    }
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto rank = std::ranges::find(ranks_, pid, &Rank::pid);
      if (rank == ranks_.end()) continue;
      rank->pid = 0;
      if (status == 0 || told_to_end_) continue;
      for (OutputPipe* pipe : rank->pipes) pipe->drain();
      const bool ends_job = !options_.keep_going && !ending_since_;
      errors_.write(this, "tutti run: ",
                    fmt::format("rank {} (pid {}) {}{}\n", rank->number, pid, describe_end(status),
                                ends_job && running() > 0 ? "; ending the other ranks" : ""));
      failed_ = true;
      if (ends_job) ending_since_ = Clock::now();
    }
  }

  void end_survivors(Clock::duration since_failure) {
    if (since_failure > kTimeToNotice + kTimeToEnd) {
      for (const pid_t process : descendants()) kill(process, SIGKILL);
    } else if (!told_to_end_ && (since_failure > kTimeToNotice || running() == 0)) {
      told_to_end_ = true;
      for (const pid_t process : descendants())
        for (const int signal : {SIGTERM, SIGCONT}) kill(process, signal);
    }
  }

  const RunOptions& options_;
  PortLease port_;
  core::RankReports reports_;
  sigset_t original_mask_{};
  Descriptor signals_;
  OutputQueue queue_;
  OutputStream output_{queue_, options_.output};
  OutputStream errors_{queue_, STDERR_FILENO};
  std::deque<OutputPipe> pipes_;
  std::vector<Rank> ranks_;
  std::optional<Clock::time_point> ending_since_;
  bool told_to_end_ = false;
  bool interrupted_ = false;
  bool failed_ = false;
};

}  // namespace

int run(const RunOptions& options) {
  // A closed standard stream would be taken by the next descriptor that this process opens.
  for (int stream = 0; stream < 3; ++stream)
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) core::fail_system("open /dev/null");
  if (options.compat)
    for (const auto& [name, value] : compat_variables()) set_variable(name.c_str(), value);
  Job job(options);
  if (options.replace_gloo) {
    require_python_package(options.command.front());
    set_variable("TUTTI_REPLACE_GLOO", 1);
  }
  job.start();
  return job.supervise();
}

}  // namespace tutti::cli
