#include "cli/common/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "cli/common/printing.hpp"

namespace tutti::cli {
namespace {

constexpr std::chrono::milliseconds kBetweenFrames{100};
constexpr std::size_t kBarWidth = 20;
constexpr std::size_t kUsualColumns = 80;
// The dots that end a shortened line, and the last column, where a terminal would wrap.
constexpr std::size_t kSpareColumns = 4;

bool is_silenced = false;

// A job in the background would write over the shell's prompt.
bool is_watched() {
  if (is_silenced || isatty(STDERR_FILENO) == 0 || core::environment("TERM") == "dumb") return false;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground <= 0 || foreground == getpgrp();
}

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > kSpareColumns ? size.ws_col
                                                                                     : kUsualColumns;
}

}  // namespace

bool is_output_piped() {
  struct stat output {};
  return fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode);
}

void silence_progress() { is_silenced = true; }
bool is_progress_silenced() { return is_silenced; }

ProgressLine::ProgressLine(Pace pace) : pace_(pace) {
  if (pace == Pace::animated && isatty(STDERR_FILENO) != 0) animator_ = std::thread([this] { animate(); });
}

ProgressLine::~ProgressLine() {
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
    erase();
  }
  ending_.notify_one();
  if (animator_.joinable()) animator_.join();
}

void ProgressLine::show(std::string activity, std::size_t done, std::size_t total) {
  const std::lock_guard lock(mutex_);
  const bool was_hidden = std::exchange(activity_, std::move(activity)).empty();
  done_ = std::min(done, total);
  total_ = total;
  if (pace_ == Pace::stepwise || was_hidden) draw();
}

void ProgressLine::hide() {
  const std::lock_guard lock(mutex_);
  activity_.clear();
  erase();
}

void ProgressLine::print(std::string_view text) {
  const std::lock_guard lock(mutex_);
  erase();
  print_text(text);
}

void ProgressLine::animate() {
  std::unique_lock lock(mutex_);
  while (!ending_.wait_for(lock, kBetweenFrames, [this] { return has_ended_; })) draw();
}

void ProgressLine::draw() {
  if (activity_.empty() || !is_watched()) return;
  std::string line;
  if (total_ != 0)
    line += fmt::format("[{:<{}}] {}% ", std::string(kBarWidth * done_ / total_, '#'), kBarWidth,
                        100 * done_ / total_);
  if (pace_ == Pace::animated)
    line += fmt::format("{:.1f} s ", core::Seconds(std::chrono::steady_clock::now() - start_).count());
  line = core::printable(line + activity_, terminal_columns() - kSpareColumns);
  // The cursor goes back, so that what another process prints covers the line and does not continue it.
  static_cast<void>(std::fprintf(stderr, "\r\033[K%s\r", line.c_str()));
  is_drawn_ = true;
}

void ProgressLine::erase() {
  if (std::exchange(is_drawn_, false)) static_cast<void>(std::fputs("\r\033[K", stderr));
}

}  // namespace tutti::cli
