// Tests on the wrapper in net/strict_fabric, which poses as providers that are stricter than tcp.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include "net/strict_fabric/counts.hpp"
#include "support/fabric_job.hpp"

namespace tutti::test {

class StrictFabric : public FabricTest {
 protected:
  // Call it in a child. The library then finds the wrapper by its soname.
  static strict::Counts& pose_as(const char* pose) {
    setenv("STRICT_FABRIC_POSE", pose, 1);
    void* const wrapper = dlopen(STRICT_FABRIC, RTLD_NOW | RTLD_LOCAL);
    if (wrapper == nullptr) throw std::runtime_error(dlerror());
    return *reinterpret_cast<strict::Counts* (*)()>(dlsym(wrapper, "strict_fabric_counts"))();
  }

  // Tests that run at the same time must not share adapters.
  const std::string job_ = std::to_string(getpid());
  const Variable adapters_{"STRICT_FABRIC_JOB", job_};
};

}  // namespace tutti::test
