// Translates the values of other libraries' variables into the syntax of ours.
#pragma once

#include <string_view>

#include "base/settings.hpp"

namespace tutti::core {

// These two throw where a value is malformed, since they can name the word at fault.
Translation from_hccl_algorithm(std::string_view text);
Translation from_nccl_algorithm(std::string_view text);

Translation from_hccl_buffer_size(std::string_view text);
Translation from_nccl_buffer_size(std::string_view text);
Translation from_hccl_execution_timeout(std::string_view text);
Translation from_nccl_debug(std::string_view text);
Translation from_hccl_deterministic(std::string_view text);
Translation from_hccl_expansion_mode(std::string_view text);
Translation from_gloo_interfaces(std::string_view text);
// It reads the variables that begin so too, and throws if one that it needs is unset.
Translation from_gloo_transport(std::string_view text);
inline constexpr std::string_view kGlooTlsPrefix = "GLOO_DEVICE_TRANSPORT_TCP_TLS_";
Translation from_hccl_interface_address(std::string_view text);
Translation from_hccl_port_ranges(std::string_view text);
Translation from_hccl_base_port(std::string_view text);

}  // namespace tutti::core
