#include "base/trace_format.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"

namespace tutti::core {

void prepare_trace_folder(const std::string& folder) {
  if (folder.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error)
    fail(TUTTI_INVALID_ARGUMENT, "TUTTI_TRACE is '{}', which cannot be used ({}); name a writable folder",
         folder, error.message());
}

}  // namespace tutti::core
