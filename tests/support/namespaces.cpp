#include "support/namespaces.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

namespace tutti::test {
namespace {

int open_own_network() { return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC); }

}  // namespace

void run_ip(const std::string& commands) {
  const std::string script = "PATH=$PATH:/usr/sbin:/sbin; echo '" + commands + "' | ip -batch - >/dev/null";
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are the tests' own.
  if (std::system(script.c_str()) != 0) throw std::runtime_error("ip failed: " + commands);
}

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

void enter_own_loopback() {
  if (!enter_namespaces(CLONE_NEWNET))
    throw std::runtime_error("this user may not create network namespaces");
  run_ip("link set lo up");
}

std::uint64_t bytes_sent_on(const std::string& interface) {
  std::ifstream table("/proc/thread-self/net/dev");
  for (std::string word; table >> word && word != interface + ":";) {
  }
  // Eight columns about what was received come first.
  std::uint64_t bytes = 0;
  for (int column = 0; column < 9; ++column) table >> bytes;
  if (!table) throw std::runtime_error("there is no interface " + interface);
  return bytes;
}

std::set<int> own_tcp_sockets() {
  std::set<int> sockets;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    sockaddr_storage peer{};
    socklen_t length = sizeof peer;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
        (peer.ss_family == AF_INET || peer.ss_family == AF_INET6))
      sockets.insert(descriptor);
  }
  return sockets;
}

TwoHosts::TwoHosts() {
  enter_own_loopback();
  far_host_ = open_own_network();
  enter_own_loopback();
  add_link("wire", "10.77.0.1/24", "10.77.0.2/24");
  setenv("TUTTI_SOCKET_IFNAME", "wire", 1);
  setenv("TUTTI_SOCKET_FAMILY", "AF_INET", 1);
}

TwoHosts::~TwoHosts() { close(far_host_); }

void TwoHosts::add_link(const std::string& name, const std::string& near, const std::string& far) const {
  const auto raise = [&](const std::string& address, const std::string& end) {
    return "address add " + address + " dev " + name + end + "\nlink set " + name + end + " up";
  };
  const int near_host = open_own_network();
  run_ip("link add " + name + "0 type veth peer name " + name + "1 netns /proc/" + std::to_string(getpid()) +
         "/fd/" + std::to_string(far_host_) + "\n" + raise(near, "0"));
  // The kernel reports a carrier up to a second late, unless it is asked about the link.
  move_to_far_host();
  run_ip(raise(far, "1") + "\nlink show " + name + "1");
  setns(near_host, CLONE_NEWNET);
  close(near_host);
  run_ip("link show " + name + "0");
}

void TwoHosts::move_to_far_host() const {
  if (setns(far_host_, CLONE_NEWNET) != 0) throw std::runtime_error("cannot enter the far host");
}

void TwoHosts::cut_wire() { run_ip("link set wire0 down"); }

}  // namespace tutti::test
