// HCCL's rank tables: versions 1.0, 1.2 and 2.0, and the legacy form.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::core {

struct TableRank {
  bool operator==(const TableRank&) const = default;

  std::string server{};
  // Empty if the table has no pods.
  std::string pod{};
  // The server's IP address, or empty. A device's own address is of no use to a host.
  std::string host_ip{};
  std::optional<std::uint16_t> host_port{};
};

struct RankTable {
  bool spans_servers() const;

  // Indexed by rank. Never empty.
  std::vector<TableRank> ranks;
  // The same whatever the file's name, spacing, encoding and order of keys.
  std::uint64_t hash = 0;
};

// `source` names the variable or argument that gave the file, in errors.
RankTable read_rank_table(const std::string& file, std::string_view source);

}  // namespace tutti::core
