#include "net/tcp/tcp_stream.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>

namespace tutti::core {
namespace {

msghdr header_for(std::span<const iovec> parts) {
  msghdr header{};
  header.msg_iov = const_cast<iovec*>(parts.data());
  header.msg_iovlen = parts.size();
  return header;
}

}  // namespace

ssize_t TcpStream::send(std::span<const iovec> parts) {
  if (tls_) return tls_->send(parts);
  if (parts.size() == 1) return ::send(socket_.get(), parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL);
  const msghdr header = header_for(parts);
  return sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
}

ssize_t TcpStream::receive(std::span<const iovec> parts) {
  if (tls_) return tls_->receive(parts);
  if (parts.size() == 1) return recv(socket_.get(), parts[0].iov_base, parts[0].iov_len, 0);
  msghdr header = header_for(parts);
  return recvmsg(socket_.get(), &header, 0);
}

std::size_t TcpStream::most_waiting() const {
  int waiting = 0;
  ioctl(socket_.get(), FIONREAD, &waiting);
  return waiting + (tls_ && (waiting > 0 || holds_input()) ? TlsSession::most_held() : 0);
}

}  // namespace tutti::core
