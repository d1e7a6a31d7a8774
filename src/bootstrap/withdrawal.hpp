// A rank that is short of memory or descriptors may have no segment in which the others would find its error.
// Once it has let go of everything, it tells them with the little that it has.
#pragma once

#include "bootstrap/rendezvous.hpp"

namespace tutti::core {

// Takes half a second at most. Whoever is not reached then names this rank as one that did not join.
void withdraw(const JoinRequest& join_request, const Settings& settings, const Error& error);

}  // namespace tutti::core
