#include "cli/run/capture.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"

namespace tutti::cli {

Capture::Capture()
    : file_(core::Descriptor::open("keep the output", [] { return memfd_create("output", MFD_CLOEXEC); })) {
  fcntl(file_.get(), F_SETFL, O_APPEND);
}

off_t Capture::size() const { return lseek(file_.get(), 0, SEEK_END); }

std::string Capture::text() const {
  std::string contents(std::min(size(), kMostBytes), '\0');
  if (pread(file_.get(), contents.data(), contents.size(), 0) != std::ssize(contents))
    core::fail_system("read the output");
  return contents;
}

}  // namespace tutti::cli
