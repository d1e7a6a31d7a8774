// Runs the host's tools.
#pragma once

#include <filesystem>
#include <optional>

#include "compiler/options.hpp"

namespace tutti::compiler {

// A tool has failed, and has said why.
struct ToolFailure {
  int status;
};

void run(const Words& command);
enum class Output : std::uint8_t { standard, errors };
// One of its outputs, or nothing if it fails or does not exist. The other is dropped.
std::optional<std::string> output_of(const Words& command, Output wanted = Output::standard);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  // One that has not been given before.
  std::string new_file(const char* extension) { return path_ / (std::to_string(++files_) + extension); }

 private:
  std::filesystem::path path_;
  int files_ = 0;
};

}  // namespace tutti::compiler
