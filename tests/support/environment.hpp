// Gives a test an environment of its own, and checks the errors of the internal layers.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace tutti::test {

using Variables = std::map<std::string, std::string>;

// While it lives, these are the only variables.
class Environment {
 public:
  explicit Environment(const Variables& variables) {
    for (const auto& [name, value] : variables) entries_.push_back(fmt::format("{}={}", name, value));
    for (std::string& entry : entries_) pointers_.push_back(entry.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() { environ = outer_; }

 private:
  char** outer_ = environ;
  std::vector<std::string> entries_;
  std::vector<char*> pointers_;
};

inline core::Settings settings_with(const Variables& variables, const tutti_options* options = nullptr) {
  const Environment environment(variables);
  return core::load_settings(options);
}

class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& contents) {
    close(mkstemp(path_.data()));
    std::ofstream(path_, std::ios::binary) << contents;
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "tutti-test-XXXXXX";
};

// Expects an invalid argument, with all of `words` in the message.
inline void expect_refused(const std::vector<std::string>& words, const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "no error where one was due: " << testing::PrintToString(words);
  } catch (const core::Error& error) {
    EXPECT_EQ(error.status(), TUTTI_INVALID_ARGUMENT) << error.what();
    for (const std::string& word : words) EXPECT_THAT(error.what(), testing::HasSubstr(word));
  }
}

}  // namespace tutti::test
