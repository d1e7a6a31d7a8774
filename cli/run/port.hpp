#pragma once

#include "base/process.hpp"

namespace tutti::cli {

// A free TCP port, followed by another, that no other job of `tutti run` will be given while this lives.
// Both stay unbound, so that the job can bind them in any way.
class PortLease {
 public:
  PortLease();
  int port() const { return port_; }

 private:
  int port_ = 0;
  core::Descriptor lock_;
};

}  // namespace tutti::cli
