// What all ranks of a communicator must ask for alike.
#pragma once

#include <array>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace tutti::core {

struct SharedConfig {
  struct Setting {
    std::uint64_t hash;
    // "2097152 from HCCL_BUFFSIZE"
    std::array<char, 120> text;
  };

  // Refuses a rank or a size that is out of range.
  static SharedConfig of(int rank, int ranks, const Settings& settings);

  void require_same(const SharedConfig& earlier) const;

  int author;
  int ranks;
  std::size_t staging_bytes;
  std::array<Setting, 6> shared_settings;
};

Error repeated_rank(int rank, int ranks);

}  // namespace tutti::core
