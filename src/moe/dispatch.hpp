// A rank publishes each token once. Near ranks pull it from there into all its rows; a distant rank gets one
// copy.
#pragma once

#include "moe/batch.hpp"
#include "moe/channel.hpp"

namespace tutti::core::moe {

class TokensOut final : public Payload {
 public:
  // Takes the tokens' choices into `batch`.
  TokensOut(const Context& context, Batch& batch, const tutti_moe_tokens& tokens, const Batch* like,
            std::vector<iovec>& blocks);

  void write(int region) override;
  void forward(int region, int peer, WindowLink& link) override;

 private:
  bool chooses_between(std::size_t token, int first_copy, int end_copy) const;
  void publish(std::size_t token, std::byte* to, bool past_cache) const;

  const Context& context_;
  const Batch& batch_;
  const tutti_moe_tokens& tokens_;
  std::vector<iovec>& blocks_;
  Refusal refusal_;
};

class TokensIn final : public Payload {
 public:
  TokensIn(const Context& context, Batch& batch) : context_(context), batch_(batch) {}

  void read(int region) override;
  // Why no rank takes this dispatch, if so.
  const std::optional<Error>& refusal() const { return refusal_; }

 private:
  void pull(int source, int region, bool past_cache);

  const Context& context_;
  Batch& batch_;
  std::optional<Error> refusal_;
};

}  // namespace tutti::core::moe
