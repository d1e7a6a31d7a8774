// Tutti: collective communication. This is the C++20 interface; docs/api.md is its manual.
#ifndef TUTTI_TUTTI_HPP
#define TUTTI_TUTTI_HPP

#include <tutti/tutti.h>

#include <tutti/buffer.hpp>
#include <tutti/communicator.hpp>
#include <tutti/error.hpp>
#include <tutti/moe.hpp>
#include <tutti/plan.hpp>
#include <tutti/stream.hpp>

#endif
