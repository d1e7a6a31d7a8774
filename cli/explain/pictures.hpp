// A simulated timeline, drawn.
#pragma once

#include "select/simulator.hpp"

namespace tutti::cli {

struct Picture {
  std::string title;
  std::string subtitle;
  const core::Timeline& timeline;
  std::span<const core::Plan> plans;
  const core::Cluster& cluster;
};

// It refers to no other file. Each bar names its step when the pointer rests on it.
std::string to_svg(const Picture& picture);
// For Perfetto and chrome://tracing, with a process for each host.
std::string to_chrome_trace(const Picture& picture);

}  // namespace tutti::cli
