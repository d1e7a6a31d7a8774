// Passes the ranks' output on in whole lines.
#pragma once

#include <string>
#include <string_view>

#include "base/process.hpp"

namespace tutti::cli {

// This process's standard output or error.
class Outlet {
 public:
  explicit Outlet(int descriptor) : descriptor_(descriptor) {}

  // Ends another writer's unfinished line first, and begins each line with `tag`. False once nobody reads.
  bool write(const void* writer, std::string_view tag, std::string_view text);

 private:
  int descriptor_;
  // Whose line is unfinished.
  const void* open_line_ = nullptr;
};

// A pipe from one rank to an outlet.
class Relay {
 public:
  Relay(Outlet& outlet, std::string tag);

  // The end for the rank.
  core::Descriptor take_inlet() { return std::move(inlet_); }
  // Negative once closed.
  int descriptor() const { return pipe_.get(); }

  // Reads once. Returns whether there may be more.
  bool pump();
  // Passes on what the pipe holds now, an unfinished line too.
  void drain();

 private:
  void pass_on(std::size_t bytes);

  Outlet& outlet_;
  std::string tag_;
  core::Descriptor pipe_;
  core::Descriptor inlet_;
  std::string pending_;
};

// Both ends close on exec.
void open_pipe(core::Descriptor& read_end, core::Descriptor& write_end);

}  // namespace tutti::cli
