// A communicator's settings, from any version of HcclCommConfig.
#pragma once

#include <hccl/hccl_types.h>
#include <tutti/tutti.h>

#include <functional>
#include <string>
#include <vector>

namespace tutti::compat::hccl {

struct Config {
  // The text of one of HCCL's variables: from here, or else from the environment.
  std::string value_of(const std::string& variable) const;
  tutti_status with_options(const std::function<tutti_status(const tutti_options*)>& use) const;

  std::string name;
  // As NAME=value, which the library reads like the environment.
  std::vector<std::string> variables;
};

// Takes NULL.
Config read_config(const HcclCommConfig* given, const std::string& default_name);

}  // namespace tutti::compat::hccl
