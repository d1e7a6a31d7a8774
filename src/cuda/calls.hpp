// Calls on a CUDA stream. Each of these operations checks its arguments when it is made, and is done once its
// work is queued.
#pragma once

#include "collective/arguments.hpp"
#include "cuda/launcher.hpp"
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
