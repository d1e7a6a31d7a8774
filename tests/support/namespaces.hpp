// Namespaces of the tests' own. They need no root where user namespaces are allowed, and change the process
// for good, so use them in a Child.
#pragma once

#include "support/job.hpp"

namespace tutti::test {

// `kinds` are flags of unshare(). False if this user may not.
bool enter_namespaces(int kinds);
bool may_enter_namespaces(int kinds);

// Two hosts with a wire between them, and no way to any other. This process is on the near one.
class TwoHosts {
 public:
  TwoHosts();
  TwoHosts(const TwoHosts&) = delete;
  TwoHosts& operator=(const TwoHosts&) = delete;
  ~TwoHosts();

  void move_to_far_host() const;
  static void cut_wire();

 private:
  int far_host_ = -1;
};

}  // namespace tutti::test
