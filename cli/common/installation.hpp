// Where the files of this installation lie, which may have been moved.
#pragma once

#include <filesystem>
#include <string>

namespace tutti::cli {

std::filesystem::path library_folder();

// The value of a variable that lists paths, with one more at its start or its end.
std::string prepended_to(const char* variable, const std::filesystem::path& path);
std::string appended_to(const char* variable, const std::filesystem::path& path);

}  // namespace tutti::cli
