#include "net/tcp/send_progress.hpp"

// The C library's tcp_info lacks the newer fields, and its header clashes with this one.
#include <linux/tcp.h>
#include <netinet/in.h>

namespace tutti::core {

SendProgress send_progress(const Descriptor& socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length);
  return {info.tcpi_bytes_acked, info.tcpi_notsent_bytes + std::size_t{info.tcpi_unacked} * info.tcpi_snd_mss,
          std::chrono::microseconds(info.tcpi_busy_time - info.tcpi_rwnd_limited)};
}

}  // namespace tutti::core
