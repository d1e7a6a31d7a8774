#include "soak/launcher.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "soak/ledger.hpp"
#include "soak/native_rank.hpp"
#include "soak/witness.hpp"

namespace tutti::test {
namespace {

using Command = std::vector<std::string>;
// The ranks that end with each process.
using Processes = std::multimap<pid_t, int>;

std::string beside_this_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

std::string unless_runnable(const std::string& program) {
  return access(program.c_str(), X_OK) == 0 ? "" : "there is no " + program;
}

void set_variables(const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

[[noreturn]] void execute(Command command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  throw std::runtime_error("cannot run " + command[0]);
}

// fork_server.py does the same for its jobs.
void supervise(const Launch& launch, const std::function<Processes()>& start_ranks) {
  start_process([&] {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(open((launch.folder + "/output").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
         STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    write_to_ledger(launch.folder, kLauncher, "started", std::to_string(getpid()));
    const Processes processes = start_ranks();
    int status = 0;
    for (pid_t ended = 0; (ended = wait(&status)) > 0;)
      for (const auto& [pid, rank] : processes)
        if (pid == ended) write_to_ledger(launch.folder, rank, "ended", std::to_string(status));
    write_to_ledger(launch.folder, kLauncher, "ended");
    return 0;
  });
}

Processes fork_ranks(const Launch& launch, const std::function<int(int)>& body) {
  Processes processes;
  for (int rank = 0; rank < launch.trial.ranks; ++rank) {
    const pid_t pid = start_process([&] {
      set_variables(launch.trial.variables_of(rank, launch.folder));
      return body(rank);
    });
    processes.emplace(pid, rank);
  }
  return processes;
}

class NativeLauncher : public Launcher {
  std::string find_what_is_missing() override { return ""; }

  void start(const Launch& launch) const override {
    supervise(launch, [&] {
      const Id id = create_id();
      return fork_ranks(launch, [&](int rank) {
        if (rank == launch.trial.victim && launch.network != nullptr) launch.network->move_to_far_host();
        return run_native_rank(launch.trial, id);
      });
    });
  }
};

class NcclLauncher : public Launcher {
  std::string find_what_is_missing() override { return unless_runnable(program_); }

  void start(const Launch& launch) const override {
    supervise(launch, [&] { return fork_ranks(launch, [&](int) -> int { execute({program_}); }); });
  }

  std::string program_ = beside_this_program("soak_nccl");
};

class MpiLauncher : public Launcher {
 public:
  MpiLauncher(const std::string& program, Command mpirun)
      : program_(beside_this_program(program)), mpirun_(std::move(mpirun)) {}

 private:
  std::string find_what_is_missing() override {
    for (const std::string& needed : {mpirun_[0], program_, tutti_})
      if (std::string missing = unless_runnable(needed); !missing.empty()) return missing;
    return "";
  }

  void start(const Launch& launch) const override {
    supervise(launch, [&] {
      const pid_t mpirun = start_process([&]() -> int {
        set_variables(confinement(launch.folder));
        execute(command_of(launch));
      });
      Processes processes;
      for (int rank = 0; rank < launch.trial.ranks; ++rank) processes.emplace(mpirun, rank);
      return processes;
    });
  }

  Command command_of(const Launch& launch) const {
    Command command = mpirun_;
    for (int rank = 0; rank < launch.trial.ranks; ++rank) {
      if (rank > 0) command.emplace_back(":");
      command.insert(command.end(), {"-n", "1", "env"});
      for (const auto& [name, value] : launch.trial.variables_of(rank, launch.folder))
        command.push_back(fmt::format("{}={}", name, value));
      command.insert(command.end(), {tutti_, "mpi", "--", program_});
    }
    return command;
  }

  // MPI stays on loopback, runs in containers, and keeps the files that a killed rank leaves in the folder.
  static Variables confinement(const std::string& folder) {
    return {{"HWLOC_COMPONENTS", "-gl"},
            {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
            {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
            {"OMPI_MCA_btl", "self,vader"},
            {"OMPI_MCA_btl_vader_backing_directory", folder},
            {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
            {"OMPI_MCA_oob_tcp_if_include", "lo"},
            {"OMPI_MCA_plm", "isolated"},
            {"OMPI_MCA_pml", "ob1"},
            {"TMPDIR", folder},
            {"UCX_TLS", "self,sm"}};
  }

  std::string program_;
  Command mpirun_;
  std::string tutti_ = beside_this_program("tutti");
};

// Importing torch or JAX takes longer than a job, so a server does that once and forks the ranks.
class PythonLauncher : public Launcher {
 public:
  explicit PythonLauncher(const std::string& module) {
    std::array<int, 2> requests{};
    std::array<int, 2> answer{};
    if (pipe2(requests.data(), O_CLOEXEC) != 0 || pipe2(answer.data(), O_CLOEXEC) != 0)
      throw std::runtime_error("cannot make a pipe");
    server_.emplace([&] {
      if (!unless_runnable(SOAK_PYTHON).empty()) return;
      dup2(requests[0], STDIN_FILENO);
      dup2(answer[1], STDOUT_FILENO);
      // JAX would look for accelerators, and threads do not survive a fork.
      set_variables({{"JAX_PLATFORMS", "cpu"},
                     {"OMP_NUM_THREADS", "1"},
                     {"OPENBLAS_NUM_THREADS", "1"},
                     {"PYTHONPATH", SOAK_TESTS "/python"}});
      const std::string server = SOAK_TESTS "/soak/fork_server.py";
      execute({SOAK_PYTHON, "-B", "-u", server, module});
    });
    close(requests[0]);
    close(answer[1]);
    requests_ = requests[1];
    answer_ = answer[0];
  }

 private:
  std::string find_what_is_missing() override {
    if (std::string missing = unless_runnable(SOAK_PYTHON); !missing.empty()) return missing;
    std::string line;
    for (char letter = 0; read(answer_, &letter, 1) == 1; line += letter)
      if (letter == '\n') return line;
    throw std::runtime_error("fork_server.py has failed");
  }

  void start(const Launch& launch) const override {
    std::string request;
    for (int rank = 0; rank < launch.trial.ranks; ++rank) {
      for (const auto& [name, value] : launch.trial.variables_of(rank, launch.folder))
        request += fmt::format("{}={}\t", name, value);
      request += rank + 1 < launch.trial.ranks ? '\t' : '\n';
    }
    if (write(requests_, request.data(), request.size()) < 0) throw std::runtime_error("no fork server");
  }

  std::optional<Child> server_;
  int requests_;
  int answer_;
};

}  // namespace

std::unique_ptr<Launcher> make_launcher(FrontEnd front_end) {
  switch (front_end) {
    case FrontEnd::native: return std::make_unique<NativeLauncher>();
    case FrontEnd::nccl: return std::make_unique<NcclLauncher>();
    case FrontEnd::openmpi:
      return std::make_unique<MpiLauncher>("soak_openmpi",
                                           Command{SOAK_OPENMPI, "--oversubscribe", "--bind-to", "none"});
    case FrontEnd::mpich:
      return std::make_unique<MpiLauncher>(
          "soak_mpich", Command{SOAK_MPICH, "-launcher", "fork", "-localhost", "127.0.0.1"});
    case FrontEnd::torch: return std::make_unique<PythonLauncher>("torch_rank");
    case FrontEnd::jax: return std::make_unique<PythonLauncher>("jax_rank");
  }
  return nullptr;
}

pid_t start_process(const std::function<int()>& body) {
  const pid_t pid = std::fflush(nullptr) == 0 ? fork() : -1;
  if (pid < 0) throw std::runtime_error("cannot fork");
  if (pid > 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int status = 1;
  try {
    status = body();
  } catch (const std::exception& error) {
    fmt::print("soak: {}\n", error.what());
  }
  _exit(std::fflush(nullptr) == 0 ? status : 1);
}

}  // namespace tutti::test
