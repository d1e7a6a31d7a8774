#include "cli/run/output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "base/numbers.hpp"

namespace tutti::cli {
namespace {

// A longer line goes out in parts rather than fill the memory.
constexpr std::size_t kLongestLine = 16 * core::kMiB;
constexpr std::size_t kReadBytes = 64 * core::kKiB;
// The most that an unprivileged process can make a pipe hold.
constexpr std::size_t kLargestPipe = core::kMiB;

}  // namespace

void open_pipe(core::Descriptor& read_end, core::Descriptor& write_end) {
  std::array<int, 2> ends{-1, -1};
  read_end = core::Descriptor::open("open a pipe",
                                    [&] { return pipe2(ends.data(), O_CLOEXEC) == 0 ? ends[0] : -1; });
  write_end = core::Descriptor::open("open a pipe", [&] { return ends[1]; });
}

bool OutputQueue::add(int descriptor, std::string text) {
  bytes_ += text.size();
  if (!text.empty()) entries_.push_back({descriptor, std::move(text)});
  flush();
  return !unread_.contains(descriptor);
}

void OutputQueue::flush() {
  for (pollfd writable{blocked_descriptor(), POLLOUT, 0}; poll(&writable, 1, 0) > 0;
       writable.fd = blocked_descriptor()) {
    Entry& entry = entries_.front();
    // A writable pipe takes this much without blocking.
    const std::string_view part = std::string_view(entry.text).substr(entry.written, PIPE_BUF);
    const ssize_t written = ::write(entry.descriptor, part.data(), part.size());
    if (written < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (written < 0) unread_.insert(entry.descriptor);
    entry.written = written < 0 ? entry.text.size() : entry.written + written;
    if (entry.written < entry.text.size()) continue;
    bytes_ -= entry.text.size();
    entries_.pop_front();
  }
}

bool OutputQueue::full() const { return bytes_ >= kLargestPipe; }

bool OutputStream::write(const void* writer, std::string_view tag, std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    if (open_line_ != writer) lines.append(open_line_ == nullptr ? "" : "\n").append(tag);
    const std::size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    lines += text.substr(0, length);
    text.remove_prefix(length);
    open_line_ = lines.back() == '\n' ? nullptr : writer;
  }
  return queue_.add(descriptor_, std::move(lines));
}

OutputPipe::OutputPipe(OutputStream& stream, std::string tag) : stream_(stream), tag_(std::move(tag)) {
  open_pipe(pipe_, write_end_);
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
}

bool OutputPipe::read_some() {
  if (!pipe_) return false;
  std::array<char, kReadBytes> buffer;
  const ssize_t received = read(pipe_.get(), buffer.data(), buffer.size());
  if (received < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (received <= 0) {
    pass_on(pending_.size());
    pipe_ = {};
    return false;
  }
  const std::string_view fresh(buffer.data(), received);
  const std::size_t unfinished = fresh.size() - (fresh.rfind('\n') + 1);
  pending_ += fresh;
  if (unfinished < fresh.size())
    pass_on(pending_.size() - unfinished);
  else if (pending_.size() >= kLongestLine)
    pass_on(pending_.size());
  return true;
}

void OutputPipe::drain() {
  // Bounded, since a process that the rank left behind may write for ever.
  for (std::size_t reads = 0; reads <= kLargestPipe / kReadBytes && read_some();) ++reads;
  pass_on(pending_.size());
}

void OutputPipe::pass_on(std::size_t bytes) {
  // With the pipe closed, the rank meets the same broken pipe as it would on its own.
  if (!stream_.write(this, tag_, std::string_view(pending_).substr(0, bytes))) pipe_ = {};
  pending_.erase(0, bytes);
}

}  // namespace tutti::cli
