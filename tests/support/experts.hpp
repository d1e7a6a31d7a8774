// Dispatch and combine by their definition, one element at a time.
#pragma once

#include "support/elements.hpp"
#include "support/job.hpp"

namespace tutti::test {

struct ExpertCase {
  moe::Config config;
  std::uint64_t seed = 0;
  bool masks = false;
  bool one_expert = false;
  bool adds_shared = false;
  bool in_window = false;
  bool presum = false;
};

// The tokens of one rank, which any rank can make.
struct ExpertInput {
  ExpertInput(const ExpertCase& test, int rank);
  moe::Tokens view() const;
  bool is_active(std::size_t token) const;
  // Its expert, or -1. Beyond top_k lie the shared experts.
  int choice(std::size_t token, int k) const;
  float weight(std::size_t token, int k) const;

  const moe::Config& config;
  std::size_t tokens;
  Bytes rows;
  Bytes shared;
  std::vector<std::int32_t> ids;
  std::vector<float> weights;
  std::vector<std::uint8_t> active_tokens;
  std::vector<std::uint8_t> active_choices;
};

// One trip of a batch, whose steps a test may interleave with those of others. Each step checks its results.
class ExpertTrip {
 public:
  ExpertTrip(const Comm& comm, const moe::Exchange& exchange, ExpertCase test);
  ExpertTrip(const ExpertTrip&) = delete;
  ExpertTrip& operator=(const ExpertTrip&) = delete;
  ~ExpertTrip() = default;

  void send_tokens();
  void receive_tokens();
  void send_outputs();
  void receive_outputs();
  void run();

 private:
  struct Row {
    int local_expert;
    int source;
    int token;
    int k;
  };

  std::vector<Row> rows_meant_for_this_rank() const;
  float expert_output(const Row& row, std::size_t column) const;
  void expect_row(std::size_t index, const Row& row) const;

  const Comm& comm_;
  const moe::Exchange& exchange_;
  const ExpertCase test_;
  const moe::Config& config_ = test_.config;
  std::vector<ExpertInput> inputs_;
  std::optional<moe::Batch> batch_;
  // With the index of each.
  std::vector<std::pair<std::size_t, Row>> rows_;
  Bytes outputs_;
  Bytes out_;
};

}  // namespace tutti::test
