// Non-blocking Unix sockets with abstract names, which leave nothing in the file system.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "base/process.hpp"

namespace tutti::core {

Descriptor open_local_socket(int type);

// False if the name is taken.
bool bind_local(const Descriptor& socket, std::uint64_t name);

// 0, or the error number.
int connect_local(const Descriptor& socket, std::uint64_t name);

std::optional<ucred> peer_credentials(int socket);
bool is_same_user(const Descriptor& socket);

}  // namespace tutti::core
