// What the kernel says about this process.
#pragma once

#include <linux/tcp.h>
#include <netinet/in.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace tutti::test {

// Sums one field of /proc/self/smaps over the shared files with this label.
inline std::size_t shared_bytes(const std::string& label, const std::string& field) {
  std::ifstream maps("/proc/self/smaps");
  std::size_t total = 0;
  bool in_segment = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.find('-') < line.find(' '))
      in_segment = line.find("memfd:" + label + " ") != std::string::npos;
    else if (in_segment && line.starts_with(field))
      total += 1024 * std::stoul(line.substr(field.size()));
  }
  return total;
}

inline std::size_t mapped_segment_bytes() { return shared_bytes("tutti", "Size:"); }
inline std::size_t resident_segment_bytes() { return shared_bytes("tutti", "Rss:"); }

inline std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

inline std::ptrdiff_t running_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

inline int open_sockets() {
  int sockets = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    sockets += std::filesystem::read_symlink(entry, ignored).string().starts_with("socket:") ? 1 : 0;
  return sockets;
}

// On the TCP sockets that are open.
inline std::size_t bytes_sent() {
  std::size_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(std::stoi(entry.path().filename()), IPPROTO_TCP, TCP_INFO, &info, &size) == 0)
      bytes += info.tcpi_bytes_sent;
  }
  return bytes;
}

}  // namespace tutti::test
