// Requests to a launcher over a stream socket. Every wait has a deadline and can be interrupted.
#pragma once

#include <string>
#include <string_view>

#include "base/process.hpp"
#include "base/wait.hpp"
#include "net/address.hpp"

namespace tutti::core {

// `source` names the variables that gave the endpoint. Throws ChannelUnavailable if nothing listens there.
Descriptor connect_to_launcher(std::string_view endpoint, std::string_view source, Seconds timeout);

// It neither owns the socket nor changes its flags, since an MPI library may use it too.
class LauncherConnection {
 public:
  // `peer` names the other end in errors.
  LauncherConnection(int socket, std::string peer, Seconds timeout)
      : socket_(socket), peer_(std::move(peer)), timeout_(timeout) {}

  void send(std::string_view bytes) const;
  std::string receive(std::size_t bytes) const;
  // Without its line feed. It takes no byte beyond that.
  std::string receive_line() const;
  // False if nothing has come in time.
  bool await_input() const { return await(POLLIN); }
  // For an answer that breaks the protocol.
  [[noreturn]] void refuse(std::string_view answer) const;

 private:
  bool await(short events) const;
  // Completes a call on the socket that has moved no byte.
  void await_or_fail(ssize_t result, short events) const;

  int socket_;
  std::string peer_;
  Seconds timeout_;
};

}  // namespace tutti::core
