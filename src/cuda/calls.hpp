// Calls on a CUDA stream. Each of these operations checks its arguments when it is made, and is done once its
// work is queued.
//
// In its first progress() none of them makes the stream wait. So in a group, all that a rank sends is queued
// before anything that depends on a peer.
#pragma once

#include "collective/arguments.hpp"
#include "cuda/host_task.hpp"
#include "moe/exchange.hpp"
#include "p2p/message_call.hpp"

namespace tutti::core::cuda {

std::unique_ptr<Operation> make_call(std::shared_ptr<Communicator> comm, const Arguments& arguments,
                                     Destination destination);
std::unique_ptr<Operation> make_call(std::shared_ptr<Communicator> comm, const MessageArguments& arguments,
                                     Destination destination);

// `deliver` gets the exchange once all ranks have theirs.
std::unique_ptr<Operation> make_exchange(std::shared_ptr<Communicator> comm, const tutti_moe_config& config,
                                         const Queue& queue, moe::Exchange::Deliver deliver);

}  // namespace tutti::core::cuda
