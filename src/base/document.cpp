#include "base/document.hpp"

#include <fcntl.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

std::string read_bytes(const std::string& file, std::string_view origin, std::size_t most_bytes) {
  const auto refuse_for_errno = [&] {
    refuse_file(origin, fmt::format("cannot read the file: {}", std::generic_category().message(errno)));
  };
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const auto input =
      Descriptor::try_open([&] { return open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
  struct stat status {};
  if (!input || fstat(input.get(), &status) != 0) refuse_for_errno();
  if (!S_ISREG(status.st_mode)) refuse_file(origin, "this is not a regular file");
  if (static_cast<std::size_t>(status.st_size) > most_bytes)
    refuse_file(origin,
                fmt::format("the file has {} bytes; the limit is {} MiB", status.st_size, most_bytes / kMiB));

  std::string bytes(status.st_size, '\0');
  for (std::size_t filled = 0; filled < bytes.size();) {
    const ssize_t count = read(input.get(), &bytes[filled], bytes.size() - filled);
    if (count < 0 && errno != EINTR) refuse_for_errno();
    if (count == 0) bytes.resize(filled);
    if (count > 0) filled += count;
  }
  return bytes;
}

// RapidJSON's own buffer does not check its allocations.
struct StringSink {
  void Put(char byte) { text += byte; }  // NOLINT(readability-identifier-naming)
  std::string text;
};

[[noreturn]] void refuse_to_write(const std::string& file) {
  fail(TUTTI_INVALID_ARGUMENT, "cannot write '{}': {}", printable(file),
       std::generic_category().message(errno));
}

}  // namespace

void refuse_file(std::string_view origin, std::string_view cause) {
  fail(TUTTI_INVALID_ARGUMENT, "{}: {}", printable(std::string(origin)), cause);
}

std::string read_document(const std::string& file, std::string_view origin, std::size_t most_bytes) {
  const std::string bytes = read_bytes(file, origin, most_bytes);
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  // This stream reads the byte-order mark. Windows PowerShell saves UTF-16.
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(memory);
  StringSink output;
  while (input.Peek() != 0)
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, output))
      refuse_file(origin, "the file is not valid UTF-16 or UTF-8; save it as UTF-8");
  if (memory.Tell() < bytes.size())
    refuse_file(origin, "the file holds a zero byte, so it is damaged or no text");
  if (trim(output.text).empty()) refuse_file(origin, "the file is empty");
  return std::move(output.text);
}

void write_document(const std::string& file, std::string_view text) {
  std::error_code ignored;
  // A link, a pipe or a device is written through, and not replaced.
  const bool replaces = std::filesystem::is_regular_file(std::filesystem::symlink_status(file, ignored));
  const std::string draft = replaces ? fmt::format("{}.{}.tmp", file, getpid()) : file;
  if (std::ofstream(draft) << text << std::flush && (!replaces || rename(draft.c_str(), file.c_str()) == 0))
    return;
  const int cause = errno;
  if (replaces) unlink(draft.c_str());
  errno = cause;
  refuse_to_write(file);
}

void require_writable(const std::string& file) {
  const bool exists = access(file.c_str(), F_OK) == 0;
  if (!std::ofstream(file, std::ios::app)) refuse_to_write(file);
  if (!exists) unlink(file.c_str());
}

}  // namespace tutti::core
