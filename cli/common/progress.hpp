// One line on standard error that says how far long work has come. It appears only on a terminal.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace tutti::cli {

// A report that goes into a pipe comes out on the terminal at times that this process cannot know.
bool is_output_piped();
void silence_progress();
bool is_progress_silenced();

// Any thread may call its functions. The line is cleared at the end.
class ProgressLine {
 public:
  enum class Pace : std::uint8_t {
    // Nothing runs between two calls of show(), so timings are not disturbed.
    stepwise,
    // A thread redraws the line with the time so far, so that one long step shows life too.
    animated,
  };

  explicit ProgressLine(Pace pace);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // `done` of `total` steps are behind. Without a total there is no bar.
  void show(std::string activity, std::size_t done = 0, std::size_t total = 0);
  // Until the next call of show().
  void hide();
  // Prints a part of the report's text, on lines of its own.
  void print(std::string_view text);

 private:
  void animate();
  void draw();
  void erase();

  const Pace pace_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::condition_variable ending_;
  // Empty while hidden.
  std::string activity_;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
  bool is_drawn_ = false;
  bool has_ended_ = false;
  std::thread animator_;
};

}  // namespace tutti::cli
