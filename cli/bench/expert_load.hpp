// Tokens, a stand-in for the experts, and the check of what comes back. All sums are small whole numbers, so
// any order of them has the same bits.
#pragma once

#include <tutti/tutti.hpp>
#include <vector>

#include "cli/bench/rows.hpp"

namespace tutti::cli {

class ExpertLoad {
 public:
  // The rank has `config.max_tokens` tokens, each of which chooses distinct experts at random.
  ExpertLoad(const moe::Config& config, int rank, int ranks);

  const moe::Config& config() const { return config_; }
  std::size_t row_bytes() const { return config_.hidden * tutti_type_size(config_.type); }
  Input tokens() const { return {tokens_.data(), config_.max_tokens * config_.hidden, config_.type}; }
  Output out() { return {out_.data(), config_.max_tokens * config_.hidden, config_.type}; }
  std::span<const std::int32_t> ids() const {
    return std::span(ids_).subspan(routing_ * choices(), choices());
  }
  std::span<const float> weights() const { return weights_; }

  // Reads and writes every row: the bits of the expert's id say which columns change their sign.
  void run_expert(int expert, const std::byte* in, std::byte* out, std::size_t rows) const;

  struct Mode {
    bool presum = false;
    // The experts write into memory of their own, not into the window.
    bool copies = false;
  };
  void run(const moe::Exchange& exchange, Mode mode);

  // Moves on to other choices.
  void write_input() { routing_ = (routing_ + 1) % kRoutings; }
  void read_output() const {}
  void spoil_output();
  std::uint64_t count_wrong() const;

 private:
  static constexpr std::size_t kRoutings = 16;

  std::size_t choices() const { return config_.max_tokens * config_.top_k; }
  int value_at(std::size_t token, std::size_t column) const;

  moe::Config config_;
  int rank_;
  int amplitude_;
  std::vector<std::byte> tokens_;
  std::vector<std::byte> out_;
  Rows outputs_;
  std::vector<std::int32_t> ids_;
  std::vector<float> weights_;
  std::size_t routing_ = 0;
};

}  // namespace tutti::cli
