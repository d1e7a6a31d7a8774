// Keeps what child processes print.
#pragma once

#include <sys/types.h>

#include <string>

#include "base/process.hpp"

namespace tutti::cli {

// A file in memory, which never makes its writer wait as a pipe would.
class Capture {
 public:
  static constexpr off_t kMostBytes = 256 << 20;

  Capture();

  int descriptor() const { return file_.get(); }
  off_t size() const;
  // The first kMostBytes.
  std::string text() const;

 private:
  core::Descriptor file_;
};

}  // namespace tutti::cli
