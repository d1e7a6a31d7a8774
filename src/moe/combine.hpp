// A token's rank sums the experts' outputs straight from the windows of near ranks. Distant ranks send
// theirs.
#pragma once

#include "moe/batch.hpp"
#include "moe/channel.hpp"

namespace tutti::core::moe {

// Refuses results that do not fit the batch, and leaves `presum` set only where it has an effect.
// `private_room` is what the exchange may lend in place of the window's.
tutti_moe_results checked_results(tutti_moe_results results, const Batch& batch, const Context& context,
                                  std::span<const std::byte> private_room);

// What the receiving half reads in place of the caller's arrays, which are free once a combine is sent.
struct InputCopies {
  std::vector<float> weights;
  std::array<RowBuffer, 2> shared;
};

class OutputsOut final : public Payload {
 public:
  // `copies` is null if the receiving half follows within the same call.
  OutputsOut(const Context& context, const Batch& batch, const tutti_moe_results& results,
             std::vector<iovec>& blocks, bool peers_are_far, InputCopies* copies)
      : context_(context),
        batch_(batch),
        results_(results),
        kept_(results),
        blocks_(blocks),
        peers_are_far_(peers_are_far),
        copies_(copies) {}

  // For the receiving half, once the region has been written.
  const tutti_moe_results& kept() const { return kept_; }

  void write(int region) override;
  void forward(int region, int peer, WindowLink& link) override;

 private:
  bool is_sent(const Arrival& arrival) const;
  void presum(int source, std::byte* sums) const;
  void copy_inputs(std::byte* outputs);

  const Context& context_;
  const Batch& batch_;
  const tutti_moe_results& results_;
  tutti_moe_results kept_;
  std::vector<iovec>& blocks_;
  bool peers_are_far_;
  InputCopies* copies_;
};

class OutputsIn final : public Payload {
 public:
  OutputsIn(const Context& context, const Batch& batch, const tutti_moe_results& results,
            std::vector<const std::byte*>& bases)
      : context_(context), batch_(batch), results_(results), bases_(bases) {}

  void read(int region) override;

 private:
  float weight_of(std::size_t token, std::size_t k) const;
  void sum(std::size_t token);

  const Context& context_;
  const Batch& batch_;
  const tutti_moe_results& results_;
  // By rank: its first row, or for a distant one its next.
  std::vector<const std::byte*>& bases_;
  bool own_rows_in_window_ = false;
};

}  // namespace tutti::core::moe
