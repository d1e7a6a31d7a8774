#include "soak/ledger.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/text.hpp"

namespace tutti::test {

Ledger::Ledger() : folder_(std::filesystem::temp_directory_path() / "tutti-soak-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr || mkfifo((folder_ + "/ledger").c_str(), 0600) != 0)
    throw std::runtime_error("cannot make a ledger in " + folder_);
  // Being a writer too, it never meets the pipe's end.
  pipe_ = open((folder_ + "/ledger").c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  if (pipe_ < 0) throw std::runtime_error("cannot open the ledger in " + folder_);
}

Ledger::~Ledger() {
  close(pipe_);
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void Ledger::raise(const std::string& flag) const { std::ofstream(folder_ + '/' + flag).close(); }

void Ledger::lower(const std::string& flag) const { std::filesystem::remove(folder_ + '/' + flag); }

bool Ledger::wait_until(const std::function<bool()>& condition, std::chrono::duration<double> longest) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + longest;
  for (read_entries(); !condition(); read_entries()) {
    const auto left = ceil<milliseconds>(deadline - steady_clock::now()).count();
    if (left <= 0) return false;
    pollfd readable{.fd = pipe_, .events = POLLIN, .revents = 0};
    poll(&readable, 1, static_cast<int>(left));
  }
  return true;
}

std::optional<std::string> Ledger::find(int rank, const std::string& event) const {
  for (const Entry& entry : entries_)
    if (entry.rank == rank && entry.event == event) return entry.text;
  return std::nullopt;
}

void Ledger::read_entries() {
  std::array<char, 4096> bytes{};
  for (ssize_t length = 0; (length = read(pipe_, bytes.data(), bytes.size())) > 0;)
    unread_.append(bytes.data(), length);
  for (std::size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
    std::istringstream line{std::string(core::trim(unread_.substr(0, end)))};
    Entry& entry = entries_.emplace_back();
    std::getline(line >> entry.rank >> entry.event >> std::ws, entry.text);
  }
}

}  // namespace tutti::test
