#include "support/experts.hpp"

#include <algorithm>
#include <tuple>

namespace tutti::test {
namespace {

float value_at(const Bytes& array, tutti_type type, std::size_t index) {
  return static_cast<float>(core::decode(type, element_at(array, type, index)));
}

float rounded(tutti_type type, float value) {
  return static_cast<float>(core::decode(type, core::encode(type, value)));
}

float apply_expert(tutti_type type, int expert, float value) {
  return rounded(type, value * (1 + 0.37F * static_cast<float>(expert % 11)));
}

}  // namespace

ExpertInput::ExpertInput(const ExpertCase& test, int rank) : config(test.config) {
  std::mt19937_64 random(test.seed * 1000 + rank);
  tokens = std::array{std::size_t{0}, config.max_tokens,
                      random() % (config.max_tokens + 1)}[(test.seed + rank) % 3];
  std::uniform_real_distribution real(-4.0F, 4.0F);
  for (std::size_t index = 0; index < tokens * config.hidden; ++index) {
    append(rows, config.type, core::encode(config.type, real(random)));
    if (test.adds_shared) append(shared, config.type, core::encode(config.type, real(random)));
  }
  for (std::size_t index = 0; index < tokens * config.top_k; ++index) {
    ids.push_back(test.one_expert ? config.experts - 1
                                  : static_cast<int>(random() % (config.experts + 1)) - 1);
    weights.push_back(real(random));
    if (!test.masks) continue;
    if (index % config.top_k == 0) active_tokens.push_back(random() % 4 != 0 ? 1 : 0);
    active_choices.push_back(random() % 3 != 0 ? 1 : 0);
    if (active_tokens.back() == 0 || active_choices.back() == 0) ids.back() = 1'000'000;
  }
}

moe::Tokens ExpertInput::view() const {
  return {.rows = {rows.data(), tokens * config.hidden, config.type},
          .expert_ids = ids,
          .weights = weights,
          .active_tokens = active_tokens,
          .active_choices = active_choices};
}

bool ExpertInput::is_active(std::size_t token) const {
  return active_tokens.empty() ||
         (active_tokens[token] != 0 &&
          std::ranges::count(std::span(active_choices).subspan(token * config.top_k, config.top_k), 1) != 0);
}

int ExpertInput::choice(std::size_t token, int k) const {
  if (!is_active(token)) return -1;
  if (k >= config.top_k) return config.experts + k - config.top_k;
  const std::size_t index = token * config.top_k + k;
  return active_choices.empty() || active_choices[index] != 0 ? ids[index] : -1;
}

float ExpertInput::weight(std::size_t token, int k) const {
  return k < config.top_k ? weights[token * config.top_k + k] : 1;
}

ExpertTrip::ExpertTrip(const Comm& comm, const moe::Exchange& exchange, ExpertCase test)
    : comm_(comm), exchange_(exchange), test_(std::move(test)) {
  for (int rank = 0; rank < comm.size(); ++rank) inputs_.emplace_back(test_, rank);
}

void ExpertTrip::run() {
  send_tokens();
  receive_tokens();
  send_outputs();
  receive_outputs();
}

void ExpertTrip::send_tokens() {
  ExpertInput own = inputs_[comm_.rank()];
  batch_ = exchange_.dispatch_send(own.view());
  std::ranges::fill(own.rows, std::byte{0xff});
}

// In the order of source, token and k.
std::vector<ExpertTrip::Row> ExpertTrip::rows_meant_for_this_rank() const {
  std::vector<std::vector<std::pair<int, int>>> homes(config_.experts + config_.shared_experts);
  for (int rank = 0; rank < comm_.size(); ++rank)
    for (int local = 0; const int expert : exchange_.local_experts(rank))
      homes[expert].emplace_back(rank, local++);
  std::vector<Row> rows;
  for (int source = 0; source < comm_.size(); ++source)
    for (int token = 0; token < static_cast<int>(inputs_[source].tokens); ++token)
      for (int k = 0; k < config_.top_k + config_.shared_experts; ++k)
        if (const int expert = inputs_[source].choice(token, k); expert >= 0) {
          const auto [rank, local] =
              homes[expert][(k < config_.top_k ? source + token : source) % homes[expert].size()];
          if (rank == comm_.rank()) rows.push_back({local, source, token, k});
        }
  return rows;
}

void ExpertTrip::expect_row(std::size_t index, const Row& row) const {
  const std::size_t bytes = config_.hidden * core::element_size(config_.type);
  const bool is_deduplicated = config_.layout == TUTTI_MOE_DEDUPLICATED;
  ASSERT_LT(index, batch_->row_count());
  const moe::Origin origin = batch_->origins()[index];
  ASSERT_EQ(std::tuple(origin.rank, origin.token), std::tuple(row.source, row.token));
  ASSERT_TRUE(is_deduplicated ? origin.k <= row.k : origin.k == row.k);
  const std::size_t choice = index * batch_->view().choices_per_row + (is_deduplicated ? row.k : 0);
  ASSERT_EQ(batch_->local_ids()[choice], row.local_expert);
  ASSERT_EQ(batch_->weights()[choice], inputs_[row.source].weight(row.token, row.k));
  ASSERT_EQ(std::memcmp(static_cast<const std::byte*>(batch_->rows().data) + index * bytes,
                        &inputs_[row.source].rows[row.token * bytes], bytes),
            0);
}

void ExpertTrip::receive_tokens() {
  exchange_.dispatch_receive(*batch_);
  const std::vector<Row> rows = rows_meant_for_this_rank();
  std::vector<std::size_t> counts(exchange_.local_experts(comm_.rank()).size());
  for (const Row& row : rows) ++counts[row.local_expert];
  std::vector<std::size_t> next{0};
  const std::size_t room = config_.max_rows != 0 ? config_.max_rows : comm_.size() * config_.max_tokens;
  for (const std::size_t count : counts)
    next.push_back(next.back() +
                   (config_.layout == TUTTI_MOE_BATCHED ? room : core::round_up(count, config_.alignment)));
  EXPECT_TRUE(std::ranges::equal(batch_->counts(), counts));
  EXPECT_TRUE(std::ranges::equal(batch_->offsets(), next));

  std::size_t distinct = 0;
  for (const Row* last = nullptr; const Row& row : rows) {
    distinct += last == nullptr || last->source != row.source || last->token != row.token ? 1 : 0;
    last = &row;
    rows_.emplace_back(config_.layout == TUTTI_MOE_DEDUPLICATED ? distinct - 1 : next[row.local_expert]++,
                       row);
    expect_row(rows_.back().first, row);
  }
  EXPECT_EQ(batch_->row_count(), config_.layout == TUTTI_MOE_DEDUPLICATED ? distinct : next.back());
  if (config_.layout == TUTTI_MOE_BATCHED) return;
  EXPECT_EQ(std::ranges::count_if(batch_->local_ids(), [](int id) { return id >= 0; }), std::ssize(rows));
  const std::size_t bytes = config_.hidden * core::element_size(config_.type);
  for (std::size_t index = 0; index < batch_->row_count(); ++index)
    EXPECT_TRUE(batch_->origins()[index].rank >= 0 ||
                std::memcmp(static_cast<const std::byte*>(batch_->rows().data) + index * bytes,
                            Bytes(bytes).data(), bytes) == 0);
}

float ExpertTrip::expert_output(const Row& row, std::size_t column) const {
  const ExpertInput& input = inputs_[row.source];
  return apply_expert(config_.type, input.choice(row.token, row.k),
                      value_at(input.rows, config_.type, row.token * config_.hidden + column));
}

void ExpertTrip::send_outputs() {
  const bool is_deduplicated = config_.layout == TUTTI_MOE_DEDUPLICATED;
  std::vector<float> values(batch_->row_count() * config_.hidden);
  for (const auto& [index, row] : rows_)
    for (std::size_t column = 0; column < config_.hidden; ++column)
      values[index * config_.hidden + column] +=
          expert_output(row, column) * (is_deduplicated ? inputs_[row.source].weight(row.token, row.k) : 1);
  for (const float value : values) append(outputs_, config_.type, core::encode(config_.type, value));
  Output rows(outputs_.data(), values.size(), config_.type);
  if (test_.in_window) {
    rows = exchange_.outputs(*batch_);
    std::ranges::copy(outputs_, static_cast<std::byte*>(rows.data));
  }
  const ExpertInput& own = inputs_[comm_.rank()];
  out_.assign(own.rows.size(), std::byte{0xff});
  const std::size_t count = own.tokens * config_.hidden;
  exchange_.combine_send(
      *batch_, {.rows = rows,
                .out = {out_.data(), count, config_.type},
                .weights = is_deduplicated || test_.seed % 2 == 0 ? std::span<const float>() : own.weights,
                .shared = {own.shared.data(), test_.adds_shared ? count : 0, config_.type},
                .presum = test_.presum});
}

void ExpertTrip::receive_outputs() {
  exchange_.combine_receive(*batch_);
  const ExpertInput& own = inputs_[comm_.rank()];
  const bool is_exact = !test_.presum && config_.layout != TUTTI_MOE_DEDUPLICATED;
  const float last_bit = config_.type == TUTTI_F32   ? 0x1p-20F
                         : config_.type == TUTTI_F16 ? 0x1p-10F
                                                     : 0x1p-7F;
  for (std::size_t index = 0; index < own.tokens * config_.hidden; ++index) {
    const auto token = static_cast<int>(index / config_.hidden);
    float sum = 0;
    float magnitude = 0;
    const auto add = [&](float term) {
      sum += term;
      magnitude += std::abs(term);
    };
    for (int k = 0; k < config_.top_k + config_.shared_experts; ++k)
      if (own.choice(token, k) >= 0)
        add(own.weight(token, k) * expert_output({0, comm_.rank(), token, k}, index % config_.hidden));
    if (test_.adds_shared && own.is_active(token)) add(value_at(own.shared, config_.type, index));
    ASSERT_NEAR(value_at(out_, config_.type, index), rounded(config_.type, sum),
                is_exact ? 0 : 2 * last_bit * magnitude)
        << "rank " << comm_.rank() << ", element " << index << ", seed " << test_.seed;
  }
}

}  // namespace tutti::test
