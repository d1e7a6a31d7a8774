#include "support/namespaces.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

namespace tutti::test {
namespace {

// One command a line.
void run_ip(const std::string& commands) {
  const std::string script = "PATH=$PATH:/usr/sbin:/sbin; echo '" + commands + "' | ip -batch -";
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are the tests' own.
  if (std::system(script.c_str()) != 0) throw std::runtime_error("ip failed: " + commands);
}

int open_own_network() { return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC); }

}  // namespace

bool enter_namespaces(int kinds) {
  if (unshare(kinds) == 0) return true;
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(kinds | CLONE_NEWUSER) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << "0 " + std::to_string(user) + " 1";
  std::ofstream("/proc/self/gid_map") << "0 " + std::to_string(group) + " 1";
  return geteuid() == 0;
}

bool may_enter_namespaces(int kinds) {
  const pid_t child = fork();
  if (child == 0) _exit(enter_namespaces(kinds) ? 0 : 1);
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

TwoHosts::TwoHosts() {
  if (!enter_namespaces(CLONE_NEWNET))
    throw std::runtime_error("this user may not create network namespaces");
  far_host_ = open_own_network();
  if (unshare(CLONE_NEWNET) != 0) throw std::runtime_error("cannot create a second network namespace");
  const int near_host = open_own_network();
  run_ip("link set lo up\nlink add wire0 type veth peer name wire1 netns /proc/" + std::to_string(getpid()) +
         "/fd/" + std::to_string(far_host_) + "\naddress add 10.77.0.1/24 dev wire0\nlink set wire0 up");
  move_to_far_host();
  run_ip("link set lo up\naddress add 10.77.0.2/24 dev wire1\nlink set wire1 up");
  setns(near_host, CLONE_NEWNET);
  close(near_host);
  setenv("TUTTI_SOCKET_IFNAME", "wire", 1);
  setenv("TUTTI_SOCKET_FAMILY", "AF_INET", 1);
}

TwoHosts::~TwoHosts() { close(far_host_); }

void TwoHosts::move_to_far_host() const {
  if (setns(far_host_, CLONE_NEWNET) != 0) throw std::runtime_error("cannot enter the far host");
}

void TwoHosts::cut_wire() { run_ip("link set wire0 down"); }

}  // namespace tutti::test
