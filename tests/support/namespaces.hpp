// Namespaces of the tests' own. They need no root where user namespaces are allowed, and change the process
// for good, so use them in a Child.
#pragma once

#include <set>

#include "support/job.hpp"

namespace tutti::test {

// `kinds` are flags of unshare(). False if this user may not.
bool enter_namespaces(int kinds);
bool may_enter_namespaces(int kinds);

// Commands of `ip`, one a line.
void run_ip(const std::string& commands);
// Moves this process to a network that has only loopback.
void enter_own_loopback();
// Of an interface in this process's network.
std::uint64_t bytes_sent_on(const std::string& interface);
// The descriptors of this process's TCP connections.
std::set<int> own_tcp_sockets();

// Two hosts with a wire between them, and no way to any other. This process is on the near one.
class TwoHosts {
 public:
  TwoHosts();
  TwoHosts(const TwoHosts&) = delete;
  TwoHosts& operator=(const TwoHosts&) = delete;
  ~TwoHosts();

  // Its ends are `name` with 0 and 1. Call it on the near host, with addresses such as "10.78.0.1/24".
  void add_link(const std::string& name, const std::string& near, const std::string& far) const;
  void move_to_far_host() const;
  static void cut_wire();

 private:
  int far_host_ = -1;
};

}  // namespace tutti::test
