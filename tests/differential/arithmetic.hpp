// The arithmetic that tutti.h promises, one element at a time.
#pragma once

#include <tutti/tutti.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace differential {

// An element, in the low bits.
using Bits = std::uint64_t;
// The ranks of each host, with the hosts in the order of their lowest ranks.
using Hosts = std::vector<std::vector<int>>;

inline constexpr int kTypeCount = TUTTI_F8_E5M2 + 1;

std::string_view name_of(tutti_type type);
std::size_t size_of(tutti_type type);
bool is_integer(tutti_type type);

// `factors` is empty, or has one for each operand of a sum.
Bits reduce(tutti_type type, tutti_op op, std::span<const Bits> operands, std::span<const Bits> factors,
            const Hosts& hosts);

// Mostly values whose sums round or overflow, with the extremes, infinities, zeros and NaNs among them.
void fill(std::span<std::byte> memory, tutti_type type, std::uint64_t seed);

}  // namespace differential
