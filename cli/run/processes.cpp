#include "cli/run/processes.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/text.hpp"
#include "cli/run/output.hpp"

namespace tutti::cli {
namespace {

// The stages of starting a process that can fail.
enum class Stage : int { prepare, bind, execute };

Stage execute(char* const* arguments, const std::map<std::string, std::string>& variables) {
  for (const auto& [name, value] : variables)
    if (setenv(name.c_str(), value.c_str(), 1) != 0) return Stage::prepare;
  execvp(arguments[0], arguments);
  return Stage::execute;
}

Stage exec_child(const Launch& launch, pid_t parent, const cpu_set_t& processors, char* const* arguments) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) return Stage::prepare;
  for (int stream = 0; stream < 3; ++stream)
    if (launch.streams[stream] != stream && dup2(launch.streams[stream], stream) < 0) return Stage::prepare;
  if (!launch.cores.empty() && sched_setaffinity(0, sizeof processors, &processors) != 0) return Stage::bind;
  pthread_sigmask(SIG_SETMASK, &launch.signal_mask, nullptr);
  // The command has one thread, so its child may allocate.
  return execute(arguments, launch.variables);
}

std::vector<char*> arguments_in(std::vector<std::string>& words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  return arguments;
}

[[noreturn]] void fail_to_run(const std::string& program, Stage stage, int error) {
  const std::string reason = std::generic_category().message(error);
  if (stage == Stage::bind)
    core::fail(TUTTI_SYSTEM_ERROR, "cannot bind a rank to its cores: {}; try --bind none", reason);
  const bool bare_name = error == ENOENT && program.find('/') == std::string::npos;
  core::fail(stage == Stage::execute ? TUTTI_INVALID_ARGUMENT : TUTTI_SYSTEM_ERROR, "cannot run '{}': {}{}",
             program, reason, bare_name ? "; write ./ before a program that is not on the PATH" : "");
}

}  // namespace

void become(std::vector<std::string> command, const std::map<std::string, std::string>& variables) {
  const Stage stage = execute(arguments_in(command).data(), variables);
  fail_to_run(command.front(), stage, errno);
}

pid_t spawn(const Launch& launch) {
  std::vector<std::string> words = launch.command;
  const std::vector<char*> arguments = arguments_in(words);
  cpu_set_t processors{};
  for (const Core& threads : launch.cores)
    for (const unsigned thread : threads) CPU_SET(thread, &processors);

  core::Descriptor report;
  core::Descriptor reporter;
  open_pipe(report, reporter);
  const pid_t parent = getpid();
  // Unlike fork, this skips the hook that would close the descriptors that the child needs.
  const pid_t child = _Fork();
  if (child < 0) core::fail_system("start a process");
  std::pair<Stage, int> failure;
  if (child == 0) {
    failure.first = exec_child(launch, parent, processors, arguments.data());
    failure.second = errno;
    _exit(write(reporter.get(), &failure, sizeof failure) > 0 ? 126 : 127);
  }

  reporter = {};
  if (read(report.get(), &failure, sizeof failure) <= 0) return child;
  waitpid(child, nullptr, 0);
  fail_to_run(words[0], failure.first, failure.second);
}

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = core::parse_integer(entry.path().filename().string());
    const auto parent =
        pid ? core::process_statistic(static_cast<int>(*pid), core::ProcessField::parent) : std::nullopt;
    if (pid && parent) children.emplace(*parent, *pid);
  }
  std::vector<pid_t> found{getpid()};
  for (std::size_t next = 0; next < found.size(); ++next)
    while (const auto child = children.extract(found[next])) found.push_back(child.mapped());
  return {found.begin() + 1, found.end()};
}

std::string describe_end(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  const char* name = sigabbrev_np(signal);
  return fmt::format("was killed by signal {} (SIG{}){}", signal, name != nullptr ? name : "RT",
                     WCOREDUMP(status) ? " and dumped core" : "");
}

}  // namespace tutti::cli
