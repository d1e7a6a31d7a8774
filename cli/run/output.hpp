// Passes the ranks' output on in whole lines.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <string_view>

#include "base/process.hpp"

namespace tutti::cli {

// Text on its way out, in order. It never blocks, so a stalled reader cannot stop the supervision.
class OutputQueue {
 public:
  // False once nobody reads `descriptor`.
  bool add(int descriptor, std::string text);
  void flush();

  // Negative if nothing waits.
  int blocked_descriptor() const { return entries_.empty() ? -1 : entries_.front().descriptor; }
  bool full() const;

 private:
  struct Entry {
    int descriptor;
    std::string text;
    std::size_t written = 0;
  };

  std::deque<Entry> entries_;
  std::size_t bytes_ = 0;
  std::set<int> unread_;
};

// This process's standard output or error.
class OutputStream {
 public:
  OutputStream(OutputQueue& queue, int descriptor) : queue_(queue), descriptor_(descriptor) {}

  // Ends another writer's unfinished line first, and begins each line with `tag`. False once nobody reads.
  bool write(const void* writer, std::string_view tag, std::string_view text);

 private:
  OutputQueue& queue_;
  int descriptor_;
  // Whose line is unfinished.
  const void* open_line_ = nullptr;
};

// A pipe from one rank to an output stream.
class OutputPipe {
 public:
  OutputPipe(OutputStream& stream, std::string tag);

  // The end for the rank.
  core::Descriptor take_write_end() { return std::move(write_end_); }
  // Negative once closed.
  int descriptor() const { return pipe_.get(); }

  // Reads once. Returns whether there may be more.
  bool read_some();
  // Passes on what the pipe holds now, an unfinished line too.
  void drain();

 private:
  void pass_on(std::size_t bytes);

  OutputStream& stream_;
  std::string tag_;
  core::Descriptor pipe_;
  core::Descriptor write_end_;
  std::string pending_;
};

// Both ends close on exec.
void open_pipe(core::Descriptor& read_end, core::Descriptor& write_end);

}  // namespace tutti::cli
