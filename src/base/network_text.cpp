#include "base/network_text.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace tutti::core {
namespace {

bool take_prefix(std::string_view& text, char prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(1);
  return found;
}

}  // namespace

bool is_version_4(const IpBytes& ip) {
  constexpr std::array<std::uint8_t, kMappedPrefixBytes> kPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kPrefix.begin(), kPrefix.end(), ip.begin());
}

std::optional<IpBytes> parse_ip(std::string_view text) {
  const bool is_version_6 = text.find(':') != std::string_view::npos;
  const std::string mapped = fmt::format("{}{}", is_version_6 ? "" : "::ffff:", text);
  IpBytes ip{};
  if (!is_version_6 && text.find('.') == std::string_view::npos) return std::nullopt;
  if (inet_pton(AF_INET6, mapped.c_str(), ip.data()) != 1) return std::nullopt;
  return ip;
}

std::string describe_ip(const IpBytes& ip) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_version_4(ip) ? inet_ntop(AF_INET, &ip[kMappedPrefixBytes], text.data(), text.size())
                          : inet_ntop(AF_INET6, ip.data(), text.data(), text.size());
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  const std::int64_t port = parse_integer(text).value_or(0);
  if (port < 1 || port > kLastPort) return std::nullopt;
  return static_cast<std::uint16_t>(port);
}

std::optional<PortRange> parse_port_range(std::string_view text) {
  const Halves ends = cut(text, '-').value_or(Halves{text, text});
  const auto first = parse_port(ends.before);
  const auto last = parse_port(ends.after);
  if (!first || !last || *first > *last) return std::nullopt;
  return PortRange{*first, *last};
}

std::string Endpoint::describe() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  text = trim(text);
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto port = parse_port(text.substr(colon + 1));
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!parse_ip(host)) return std::nullopt;
  } else if (host.empty() || host.find_first_of(":[]/, \t") != std::string_view::npos) {
    return std::nullopt;
  }
  if (!port) return std::nullopt;
  return Endpoint{std::string(host), *port};
}

std::optional<std::size_t> InterfaceFilter::preference_for(std::string_view interface) const {
  const auto match = std::ranges::find_if(names, [&](std::string_view name) {
    return whole_names ? interface == name : interface.starts_with(name);
  });
  if ((match != names.end()) == excludes) return std::nullopt;
  return match - names.begin();
}

std::optional<InterfaceFilter> parse_interface_filter(std::string_view text) {
  text = trim(text);
  InterfaceFilter filter;
  filter.excludes = take_prefix(text, '^');
  filter.whole_names = take_prefix(text, '=');
  filter.names = split(text, ',');
  if (filter.names.empty() || take_prefix(text, '^') || take_prefix(text, '=')) return std::nullopt;
  return filter;
}

}  // namespace tutti::core
