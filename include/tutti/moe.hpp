#ifndef TUTTI_MOE_HPP
#define TUTTI_MOE_HPP

#include <tutti/moe.h>

#include <span>
#include <string>
#include <tutti/communicator.hpp>
#include <vector>

namespace tutti::moe {

/// @defgroup moe_cpp Mixtures of experts in C++
///
/// The header `<tutti/moe.hpp>` wraps the C functions for dispatch and combine, and follows their rules. It
/// also checks the size and the type of every buffer, and throws an Error when a call fails.
/// @{

/// An origin says which rank, token and choice a row came from.
using Origin = tutti_moe_origin;

/// This struct describes an exchange, like tutti_moe_config. All ranks must give the same values.
struct Config {
  /// This is the number of experts on all ranks together, without the shared experts.
  int experts = 0;
  /// Each token chooses this many experts.
  int top_k = 0;
  /// Each token has this many columns.
  std::size_t hidden = 0;
  /// One rank dispatches at most this many tokens at once.
  std::size_t max_tokens = 0;
  /// The type of the tokens is `TUTTI_F32`, `TUTTI_BF16` or `TUTTI_F16`.
  tutti_type type = TUTTI_F32;
  /// The layout says how the rows of a batch are arranged.
  tutti_moe_layout layout = TUTTI_MOE_PACKED;
  /// In the packed layout, each expert begins at a multiple of this many rows.
  std::size_t alignment = 1;
  /// This limits the rows of a rank, or of an expert in the batched layout. Zero chooses the default.
  std::size_t max_rows = 0;
  /// Every active token also visits this many shared experts.
  int shared_experts = 0;
  /// The shared experts live on the ranks below this number, and those ranks hold no other expert.
  int shared_ranks = 0;
  /// This lists the experts that each rank holds. If it is empty, each rank gets consecutive experts.
  std::vector<std::vector<int>> placement{};
};

/// A batch owns the rows that one dispatch has brought to this rank. Its arrays last as long as it does.
/// Asking for them before the batch has been received throws an Error.
class Batch {
 public:
  /// Returns the received rows, which have the shape `[row_count()][hidden]`.
  Output rows() const { return {view().rows, view_.row_count * hidden_, view_.type}; }
  /// Returns the number of rows, including the padding between experts.
  std::size_t row_count() const { return view().row_count; }
  /// Returns the number of rows of each local expert.
  std::span<const std::size_t> counts() const { return {view().counts, experts()}; }
  /// Returns the first row of each local expert, and one more entry for the end.
  std::span<const std::size_t> offsets() const { return {view().offsets, experts() + 1}; }
  /// Returns the origin of each row.
  std::span<const Origin> origins() const { return {view().origins, view_.row_count}; }
  /// Returns the local expert of each row. In the deduplicated layout, a row has an entry for each choice.
  std::span<const std::int32_t> local_ids() const { return {view().local_ids, choices()}; }
  /// Returns the weight for each entry of local_ids().
  std::span<const float> weights() const { return {view().weights, choices()}; }
  /// Returns the scales of quantized rows. The span is empty if the rows are not quantized.
  std::span<const float> scales() const { return {view().scales, view_.row_count * view_.scales_per_row}; }
  /// Returns the C struct that describes all these arrays.
  const tutti_moe_view& view() const {
    if (view_.size == 0 || !handle_) throw Error(TUTTI_INVALID_ARGUMENT, "the batch has not been received");
    return view_;
  }

  /// Returns the handle for the C functions. The batch still owns it.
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

/// This struct holds the arguments of a dispatch, like tutti_moe_tokens. Empty fields are left out.
struct Tokens {
  /// The tokens have the shape `[tokens][hidden]`.
  Input rows{};
  /// The chosen experts have the shape `[tokens][top_k]`, and are 32-bit or 64-bit signed integers.
  Input expert_ids{};
  /// The weights have the shape `[tokens][top_k]`. Combine uses them unless it is given others.
  std::span<const float> weights{};
  /// This mask has the shape `[tokens]`. A token whose entry is 0 is not sent.
  std::span<const std::uint8_t> active_tokens{};
  /// This mask has the shape `[tokens][top_k]`. A choice whose entry is 0 is not sent.
  std::span<const std::uint8_t> active_choices{};
  /// The tokens travel in this format, which must be the same on all ranks.
  tutti_moe_quantization quantization = TUTTI_MOE_UNQUANTIZED;
  /// If this is true, each scale is rounded up to a power of two.
  bool power_of_two_scales = false;
  /// These scales say that `rows` is already in the format of `quantization`.
  std::span<const float> scales{};
  /// This batch takes the place of the ids and masks: the tokens go where the tokens of that batch went.
  const Batch* like = nullptr;
  /// A value above zero lowers the exchange's limit for this dispatch. It must be the same on all ranks.
  std::size_t max_tokens = 0;
};

/// This struct holds the arguments of a combine, like tutti_moe_results. Empty fields are left out.
struct Results {
  /// The experts' outputs are arranged like the batch's rows.
  Input rows{};
  /// The result has the shape `[tokens][hidden]`.
  Output out{};
  /// The weights have the shape `[tokens][top_k]`. The default is the weights of the dispatch, or else 1.
  std::span<const float> weights{};
  /// These rows have the shape `[tokens][hidden]`, and are added last.
  Input shared{};
  /// If this is true, each rank first sums its outputs for a token. It must be the same on all ranks.
  bool presum = false;
  /// These rows are like `shared`, and are added after it.
  Input second_shared{};
};

/// An exchange moves tokens to their experts and back. Only one thread at a time may use it.
class Exchange {
 public:
  /// Creates an exchange. The call is collective, and can be grouped. If `stream` comes from Stream::cuda(),
  /// the rows lie on its device.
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

  /// Returns the configuration with which the exchange was created.
  const Config& config() const { return config_; }
  /// Returns the handle for the C functions. The exchange still owns it.
  tutti_moe* get() const { return handle_ ? handle_->moe : nullptr; }

  /// Returns the ids of the experts on any rank, in their local order.
  std::span<const int> local_experts(int rank) const {
    const int* ids = nullptr;
    int count = 0;
    check(tutti_moe_local_experts(get(), rank, &ids, &count));
    return {ids, static_cast<std::size_t>(count)};
  }
  /// Returns how often the tokens of all ranks have chosen each expert. With `reset`, the counts then start
  /// again from zero. The call waits for no peer.
  std::vector<std::uint64_t> load(bool reset = false) const {
    std::vector<std::uint64_t> choices(static_cast<std::size_t>(config_.experts));
    check(tutti_moe_load(get(), choices.data(), reset ? 1 : 0));
    return choices;
  }

  /// Sends each token to the ranks of its experts, and returns the rows for this rank's experts. The call is
  /// collective.
  Batch dispatch(const Tokens& tokens) const {
    Batch batch = start(tutti_moe_dispatch, tokens);
    batch.look();
    return batch;
  }
  /// Makes the send half of dispatch(). You may reuse the input arrays once it returns.
  Batch dispatch_send(const Tokens& tokens) const { return start(tutti_moe_dispatch_send, tokens); }
  /// Waits for the peers' tokens and fills the batch, whose dispatch must be the oldest that is pending.
  void dispatch_receive(Batch& batch) const {
    check(tutti_moe_dispatch_receive(own(batch)));
    batch.look();
  }

  /// Lends a buffer for the experts' outputs, like tutti_moe_batch_outputs(). It serves only the next
  /// combine.
  Output outputs(const Batch& batch) const {
    void* rows = nullptr;
    check(tutti_moe_batch_outputs(own(batch), &rows));
    return {rows, batch.row_count() * config_.hidden, config_.type};
  }

  /// Gives each of this rank's tokens the weighted sum of its experts' outputs. The call is collective.
  void combine(const Batch& batch, const Results& results) const {
    finish(tutti_moe_combine, batch, results);
  }
  /// Makes the send half of combine(). The buffer `out` must stay valid until the combine has been received.
  void combine_send(const Batch& batch, const Results& results) const {
    finish(tutti_moe_combine_send, batch, results);
  }
  /// Finishes the oldest pending combine, which must be a combine of this batch.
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

/// @}

}  // namespace tutti::moe

#endif
