/// @file
/// Tutti's C++20 interface. It wraps the C interface, whose comments give the full rules of each call.
/// docs/api.md is a guide to both.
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
