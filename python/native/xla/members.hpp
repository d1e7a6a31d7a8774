// Only the members of a group ask MPI for it, and they do not say who the others are. So the list is read on
// its way into XLA's MpiCollectives::CreateCommunicators, which asks on the same thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tutti::python::xla {

// Takes the addresses of that method and of CliqueKey::devices, and the width of a device's id. Returns the
// address of a function to put in the method's place.
std::uintptr_t watch_members(std::uintptr_t create_communicators, std::uintptr_t devices_of,
                             std::size_t id_bytes);

// The devices of the group that this thread is making, in order.
std::vector<int> devices_of_new_group();

}  // namespace tutti::python::xla
