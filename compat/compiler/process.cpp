#include "compiler/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iterator>

namespace tutti::compiler {
namespace {

int status_of(const Words& command, const posix_spawn_file_actions_t* actions) {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], actions, nullptr, arguments.data(), environ))
    throw std::system_error(error, std::generic_category(), "cannot run " + command[0]);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

void run(const Words& command) {
  if (const int status = status_of(command, nullptr)) throw ToolFailure{status};
}

std::optional<std::string> output_of(const Words& command, Output wanted) {
  TemporaryFolder folder;
  const std::string output = folder.new_file(".txt");
  const int kept = wanted == Output::standard ? STDOUT_FILENO : STDERR_FILENO;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const std::shared_ptr<void> owner(&actions, posix_spawn_file_actions_destroy);
  posix_spawn_file_actions_addopen(&actions, kept, output.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO + STDERR_FILENO - kept, "/dev/null", O_WRONLY, 0);
  try {
    if (status_of(command, &actions) != 0) return std::nullopt;
  } catch (const std::system_error&) {
    return std::nullopt;
  }
  std::ifstream file(output);
  return std::string(std::istreambuf_iterator<char>(file), {});
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "tutti-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tutti::compiler
