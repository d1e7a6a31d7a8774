// Whole files that people write and keep.
#pragma once

#include <string>
#include <string_view>

namespace tutti::core {

[[noreturn]] void refuse_file(std::string_view origin, std::string_view cause);

// In UTF-8 without a byte-order mark, and never blank. `origin` begins every error message.
std::string read_document(const std::string& file, std::string_view origin, std::size_t most_bytes);

// A failure leaves an existing file as it was.
void write_document(const std::string& file, std::string_view text);
// Finds out early what write_document would, and leaves no trace.
void require_writable(const std::string& file);

}  // namespace tutti::core
