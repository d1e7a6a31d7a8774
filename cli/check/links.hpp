#pragma once

#include <string>
#include <vector>

#include "select/machine_model.hpp"

namespace tutti::cli {

// Each is LEVEL=KIND:LATENCY:BANDWIDTH, as in hosts=rdma:5us:400Gb/s.
core::Links parse_links(const std::vector<std::string>& texts);

// "tcp, 20 us, 25 Gb/s"
std::string describe(const core::LinkModel& link);

}  // namespace tutti::cli
