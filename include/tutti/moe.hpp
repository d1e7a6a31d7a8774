#ifndef TUTTI_MOE_HPP
#define TUTTI_MOE_HPP

#include <tutti/moe.h>

#include <span>
#include <string>
#include <tutti/communicator.hpp>
#include <vector>

// Dispatch and combine for mixtures of experts. docs/moe.md is the manual.
namespace tutti::moe {

using Origin = tutti_moe_origin;

struct Config {
  int experts = 0;
  int top_k = 0;
  std::size_t hidden = 0;
  std::size_t max_tokens = 0;
  tutti_type type = TUTTI_F32;
  tutti_moe_layout layout = TUTTI_MOE_PACKED;
  std::size_t alignment = 1;
  std::size_t max_rows = 0;
  int shared_experts = 0;
  int shared_ranks = 0;
  // For each rank, the experts that it has copies of.
  std::vector<std::vector<int>> placement{};
};

class Batch {
 public:
  // Only a batch that has been received has these. They last as long as it does.
  Output rows() const { return {view().rows, view_.row_count * hidden_, view_.type}; }
  std::size_t row_count() const { return view().row_count; }
  std::span<const std::size_t> counts() const { return {view().counts, experts()}; }
  std::span<const std::size_t> offsets() const { return {view().offsets, experts() + 1}; }
  std::span<const Origin> origins() const { return {view().origins, view_.row_count}; }
  std::span<const std::int32_t> local_ids() const { return {view().local_ids, choices()}; }
  std::span<const float> weights() const { return {view().weights, choices()}; }
  std::span<const float> scales() const { return {view().scales, view_.row_count * view_.scales_per_row}; }
  const tutti_moe_view& view() const {
    if (view_.size == 0 || !handle_) throw Error(TUTTI_INVALID_ARGUMENT, "the batch has not been received");
    return view_;
  }

  tutti_moe_batch* get() const { return handle_.get(); }

 private:
  friend class Exchange;

  Batch(tutti_moe_batch* handle, const tutti_moe* owner, std::size_t hidden)
      : handle_(handle), owner_(owner), hidden_(hidden) {}
  std::size_t experts() const { return static_cast<std::size_t>(view_.local_experts); }
  std::size_t choices() const { return view_.row_count * view_.choices_per_row; }
  void look() {
    view_.size = sizeof view_;
    check(tutti_moe_batch_view(get(), &view_));
  }

  detail::Handle<tutti_moe_batch, tutti_moe_batch_destroy> handle_;
  const tutti_moe* owner_;
  std::size_t hidden_;
  tutti_moe_view view_{};
};

// The fields are those of tutti_moe_tokens. Empty ones are left out.
struct Tokens {
  Input rows{};
  Input expert_ids{};
  std::span<const float> weights{};
  std::span<const std::uint8_t> active_tokens{};
  std::span<const std::uint8_t> active_choices{};
  tutti_moe_quantization quantization = TUTTI_MOE_UNQUANTIZED;
  bool power_of_two_scales = false;
  std::span<const float> scales{};
  const Batch* like = nullptr;
  std::size_t max_tokens = 0;
};

// The same for tutti_moe_results.
struct Results {
  Input rows{};
  Output out{};
  std::span<const float> weights{};
  Input shared{};
  bool presum = false;
  Input second_shared{};
};

// The sizes and types of all buffers are checked.
class Exchange {
 public:
  // Collective. With a stream from Stream::cuda, the rows lie on its device.
  Exchange(const Calls<false>& comm, const Config& config, const Stream* stream = nullptr)
      : config_(config), handle_(std::make_unique<Slot>()) {
    if (!config.placement.empty() && std::ssize(config.placement) != comm.size())
      throw Error(TUTTI_INVALID_ARGUMENT, "the placement needs one list of experts for each rank");
    std::vector<int> experts;
    std::vector<int> ranks;
    for (int rank = 0; const std::vector<int>& list : config.placement) {
      experts.insert(experts.end(), list.begin(), list.end());
      ranks.resize(experts.size(), rank++);
    }
    if (!config.placement.empty() && experts.empty())
      throw Error(TUTTI_INVALID_ARGUMENT, "the placement has no experts");
    const tutti_moe_config plain{
        sizeof plain,        config.experts, config.top_k,     config.hidden,   config.max_tokens,
        config.type,         config.layout,  config.alignment, config.max_rows, config.shared_experts,
        config.shared_ranks, experts.size(), experts.data(),   ranks.data()};
    check(stream == nullptr ? tutti_moe_create(&handle_->moe, comm.get(), &plain)
                            : tutti_moe_create_cuda(&handle_->moe, comm.get(), &plain, stream->get()));
  }

  const Config& config() const { return config_; }
  tutti_moe* get() const { return handle_ ? handle_->moe : nullptr; }

  std::span<const int> local_experts(int rank) const {
    const int* ids = nullptr;
    int count = 0;
    check(tutti_moe_local_experts(get(), rank, &ids, &count));
    return {ids, static_cast<std::size_t>(count)};
  }
  // How often the tokens of all ranks have chosen each expert.
  std::vector<std::uint64_t> load(bool reset = false) const {
    std::vector<std::uint64_t> choices(static_cast<std::size_t>(config_.experts));
    check(tutti_moe_load(get(), choices.data(), reset ? 1 : 0));
    return choices;
  }

  Batch dispatch(const Tokens& tokens) const {
    Batch batch = start(tutti_moe_dispatch, tokens);
    batch.look();
    return batch;
  }
  Batch dispatch_send(const Tokens& tokens) const { return start(tutti_moe_dispatch_send, tokens); }
  void dispatch_receive(Batch& batch) const {
    check(tutti_moe_dispatch_receive(own(batch)));
    batch.look();
  }

  // Room in the window, for the next combine.
  Output outputs(const Batch& batch) const {
    void* rows = nullptr;
    check(tutti_moe_batch_outputs(own(batch), &rows));
    return {rows, batch.row_count() * config_.hidden, config_.type};
  }

  void combine(const Batch& batch, const Results& results) const {
    finish(tutti_moe_combine, batch, results);
  }
  void combine_send(const Batch& batch, const Results& results) const {
    finish(tutti_moe_combine_send, batch, results);
  }
  void combine_receive(const Batch& batch) const { check(tutti_moe_combine_receive(own(batch))); }

 private:
  // In a group the handle is filled in at the end, when this object may have moved.
  struct Slot {
    Slot() = default;
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    ~Slot() { tutti_moe_destroy(moe); }
    tutti_moe* moe = nullptr;
  };

  tutti_moe_batch* own(const Batch& batch) const {
    if (batch.owner_ != get()) throw Error(TUTTI_INVALID_ARGUMENT, "the batch belongs to another exchange");
    return batch.get();
  }
  static const void* require(Input buffer, std::size_t count, tutti_type type, const char* name) {
    if (buffer.count != count)
      throw Error(TUTTI_INVALID_ARGUMENT, std::string("`") + name + "` has " + std::to_string(buffer.count) +
                                              " elements but the call needs " + std::to_string(count));
    if (count != 0 && buffer.type != type)
      throw Error(TUTTI_INVALID_ARGUMENT,
                  std::string("`") + name + "` has another type than the exchange needs");
    return buffer.data;
  }
  template <class T>
  static const T* allow(std::span<const T> values, std::size_t count, const char* name) {
    return values.empty() ? nullptr : static_cast<const T*>(require(values, count, TypeOf<T>::value, name));
  }

  template <class Function>
  Batch start(Function function, const Tokens& tokens) const {
    const std::size_t count = tokens.rows.count / config_.hidden;
    const std::size_t choices = count * static_cast<std::size_t>(config_.top_k);
    const bool is_fp8 = tokens.quantization == TUTTI_MOE_FP8;
    const std::size_t groups = is_fp8 ? (config_.hidden + TUTTI_MOE_FP8_GROUP - 1) / TUTTI_MOE_FP8_GROUP : 1;
    const tutti_type type = tokens.scales.empty() ? config_.type : is_fp8 ? TUTTI_F8_E4M3 : TUTTI_I8;
    const tutti_moe_tokens plain{sizeof plain,
                                 count,
                                 require(tokens.rows, count * config_.hidden, type, "rows"),
                                 require(tokens.expert_ids, tokens.like != nullptr ? 0 : choices,
                                         tokens.expert_ids.type, "expert_ids"),
                                 tokens.expert_ids.type,
                                 tokens.quantization,
                                 allow(tokens.weights, choices, "weights"),
                                 allow(tokens.active_tokens, count, "active_tokens"),
                                 allow(tokens.active_choices, choices, "active_choices"),
                                 allow(tokens.scales, count * groups, "scales"),
                                 tokens.like != nullptr ? tokens.like->get() : nullptr,
                                 tokens.power_of_two_scales ? 1U : 0U,
                                 tokens.max_tokens};
    tutti_moe_batch* batch = nullptr;
    check(function(get(), &batch, &plain));
    return {batch, get(), config_.hidden};
  }

  template <class Function>
  void finish(Function function, const Batch& batch, const Results& results) const {
    const std::size_t tokens = batch.view().tokens;
    require(results.out, tokens * batch.hidden_, config_.type, "out");
    const auto addend = [&](Input rows, const char* name) {
      return rows.count == 0 ? nullptr : require(rows, results.out.count, config_.type, name);
    };
    const tutti_moe_results plain{
        sizeof plain,
        require(results.rows, batch.row_count() * batch.hidden_, config_.type, "rows"),
        results.out.data,
        allow(results.weights, tokens * static_cast<std::size_t>(config_.top_k), "weights"),
        addend(results.shared, "shared"),
        results.presum ? 1U : 0U,
        addend(results.second_shared, "second_shared")};
    check(function(own(batch), &plain));
  }

  Config config_;
  std::unique_ptr<Slot> handle_;
};

}  // namespace tutti::moe

#endif
