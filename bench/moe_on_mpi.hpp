// Dispatch and combine as one would write them on MPI. They use Tutti's kernels for copies and sums, keep
// their buffers from call to call, and give their experts rows in the same order as Tutti does.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/machine.hpp"
#include "cli/bench/expert_load.hpp"
#include "kernels/kernels.hpp"
#include "plan/topology.hpp"

namespace tutti::bench {

class MpiExperts {
 public:
  MpiExperts(cli::ExpertLoad& load, int rank, int ranks) : load_(load), rank_(rank), ranks_(ranks) {
    if (load.config().experts % ranks != 0) throw std::runtime_error("the ranks must divide the experts");
    MPI_Type_contiguous(static_cast<int>(row_bytes_), MPI_BYTE, &row_type_);
    MPI_Type_commit(&row_type_);
  }
  MpiExperts(const MpiExperts&) = delete;
  MpiExperts& operator=(const MpiExperts&) = delete;
  ~MpiExperts() { MPI_Type_free(&row_type_); }

  // Exchanges counts, packs, sends a row for each choice and regroups, and then goes the same way back.
  void run_naive() {
    const std::span<const std::int32_t> ids = load_.ids();
    std::vector<int> sent(load_.config().experts);
    for (const int id : ids) ++sent[id];
    std::vector<int> received(sent.size());
    MPI_Alltoall(sent.data(), local_, MPI_INT, received.data(), local_, MPI_INT, MPI_COMM_WORLD);
    const Blocks out = by_rank(sent, local_);
    const Blocks in = by_rank(received, local_);

    std::vector<int> next = starts_of(sent);
    places_.resize(ids.size());
    for (std::size_t choice = 0; choice < ids.size(); ++choice)
      copy_(packed_[places_[choice] = next[ids[choice]]++], token(choice / top_k_), row_bytes_);
    exchange(packed_[0], out, arrived_[0], in, row_type_);

    const std::vector<int> arrivals = starts_of(received);
    const auto for_each_block = [&](auto visit) {
      for (int expert = 0, row = 0; expert < local_; ++expert)
        for (int block = expert; block < std::ssize(received); row += received[block], block += local_)
          visit(row, arrivals[block], received[block] * row_bytes_);
    };
    for_each_block(
        [&](int row, int arrival, std::size_t bytes) { copy_(grouped_[row], arrived_[arrival], bytes); });
    std::vector<int> counts(local_);
    for (std::size_t block = 0; block < received.size(); ++block) counts[block % local_] += received[block];
    run_experts(counts);
    for_each_block(
        [&](int row, int arrival, std::size_t bytes) { copy_(arrived_[arrival], outputs_[row], bytes); });
    exchange(arrived_[0], in, packed_[0], out, row_type_);

    for (std::size_t index = 0; index < tokens_; ++index) {
      for (std::size_t choice = index * top_k_; choice < (index + 1) * top_k_; ++choice)
        add_term(packed_[places_[choice]], load_.weights()[choice]);
      sum_terms(result(index));
    }
  }

  // Sends each token once to each other rank that needs it, with its choices, and gets one sum back.
  void run_optimised() {
    std::vector<int> sent(ranks_);
    parcels_.assign(tokens_ * ranks_, -1);
    choices_out_.clear();
    for (int peer = 0, parcel = 0; peer < ranks_; ++peer) {
      for (std::size_t index = 0; peer != rank_ && index < tokens_; ++index) {
        if (std::ranges::none_of(load_.ids().subspan(index * top_k_, top_k_),
                                 [&](int id) { return id / local_ == peer; }))
          continue;
        for (std::size_t k = 0; k < top_k_; ++k) choices_out_.push_back(own_choice(index, k));
        copy_(packed_[parcels_[index * ranks_ + peer] = parcel++], token(index), row_bytes_);
        ++sent[peer];
      }
    }
    std::vector<int> received(ranks_);
    MPI_Alltoall(sent.data(), 1, MPI_INT, received.data(), 1, MPI_INT, MPI_COMM_WORLD);
    const Blocks out = by_rank(sent, 1);
    const Blocks in = by_rank(received, 1);
    const std::size_t arrived = in.starts.back();
    choices_in_.resize(arrived * top_k_);
    exchange(choices_out_.data(), out.times(top_k_), choices_in_.data(), in.times(top_k_), MPI_INT64_T);
    exchange(packed_[0], out, arrived_[0], in, row_type_);

    // This rank's own tokens take their place among the others, but stay where they are.
    const std::size_t first_own = in.starts[rank_];
    choices_in_.insert(choices_in_.begin() + static_cast<std::ptrdiff_t>(first_own * top_k_),
                       tokens_ * top_k_, {});
    for (std::size_t choice = 0; choice < tokens_ * top_k_; ++choice)
      choices_in_[first_own * top_k_ + choice] = own_choice(choice / top_k_, choice % top_k_);
    const auto is_own = [&](std::size_t parcel) {
      return parcel >= first_own && parcel < first_own + tokens_;
    };
    const auto arrival = [&](std::size_t parcel) {
      return arrived_[parcel < first_own ? parcel : parcel - tokens_];
    };
    run_experts(expand(
        [&](std::size_t parcel) { return is_own(parcel) ? token(parcel - first_own) : arrival(parcel); }));

    for (std::size_t parcel = 0; parcel < arrived + tokens_; ++parcel) {
      if (is_own(parcel)) continue;
      add_local_terms(parcel);
      sum_terms(arrival(parcel));
    }
    exchange(arrived_[0], in, packed_[0], out, row_type_);
    for (std::size_t index = 0; index < tokens_; ++index) {
      add_local_terms(first_own + index);
      for (const int parcel : std::span(parcels_).subspan(index * ranks_, ranks_))
        if (parcel >= 0) add_term(packed_[parcel], 1);
      sum_terms(result(index));
    }
  }

 private:
  struct Choice {
    std::int32_t expert;
    float weight;
  };

  struct Blocks {
    Blocks times(std::size_t factor) const {
      std::vector<int> scaled = counts;
      for (int& count : scaled) count *= static_cast<int>(factor);
      return {scaled, starts_of(scaled)};
    }

    std::vector<int> counts;
    std::vector<int> starts;
  };

  static std::vector<int> starts_of(const std::vector<int>& counts) {
    std::vector<int> starts(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
    return starts;
  }

  Blocks by_rank(const std::vector<int>& counts, int per_rank) const {
    std::vector<int> totals(ranks_);
    for (std::size_t index = 0; index < counts.size(); ++index) totals[index / per_rank] += counts[index];
    return {totals, starts_of(totals)};
  }

  static void exchange(const void* from, const Blocks& out, void* to, const Blocks& in, MPI_Datatype type) {
    MPI_Alltoallv(from, out.counts.data(), out.starts.data(), type, to, in.counts.data(), in.starts.data(),
                  type, MPI_COMM_WORLD);
  }

  const std::byte* token(std::size_t index) const {
    return static_cast<const std::byte*>(load_.tokens().data) + index * row_bytes_;
  }
  std::byte* result(std::size_t index) const {
    return static_cast<std::byte*>(load_.out().data) + index * row_bytes_;
  }
  Choice own_choice(std::size_t index, std::size_t k) const {
    return {load_.ids()[index * top_k_ + k], load_.weights()[index * top_k_ + k]};
  }

  // Returns the count of each local expert.
  template <class Source>
  std::vector<int> expand(Source source_of) {
    std::vector<int> counts(local_);
    for (const Choice choice : choices_in_)
      if (choice.expert / local_ == rank_) ++counts[choice.expert % local_];
    std::vector<int> next = starts_of(counts);
    places_.assign(choices_in_.size(), -1);
    for (std::size_t index = 0; index < choices_in_.size(); ++index)
      if (const int expert = choices_in_[index].expert; expert / local_ == rank_)
        copy_(grouped_[places_[index] = next[expert % local_]++], source_of(index / top_k_), row_bytes_);
    return counts;
  }

  void run_experts(const std::vector<int>& counts) const {
    for (int expert = 0, row = 0; expert < local_; row += counts[expert++])
      load_.run_expert(rank_ * local_ + expert, grouped_[row], outputs_[row], counts[expert]);
  }

  void add_term(const std::byte* row, float weight) {
    terms_.push_back(row);
    weights_.push_back(weight);
  }
  void add_local_terms(std::size_t parcel) {
    for (std::size_t choice = parcel * top_k_; choice < (parcel + 1) * top_k_; ++choice)
      if (places_[choice] >= 0) add_term(outputs_[places_[choice]], choices_in_[choice].weight);
  }
  void sum_terms(std::byte* out) {
    kernels_.rows[load_.config().type].weighted_sum({terms_, weights_.data(), out, load_.config().hidden});
    terms_.clear();
    weights_.clear();
  }

  cli::ExpertLoad& load_;
  const int rank_;
  const int ranks_;
  // Tutti's own rule.
  std::size_t usable_cache() const {
    const auto cores = static_cast<int>(std::thread::hardware_concurrency());
    const core::Topology host{.cluster = core::Cluster(ranks_),
                              .processors = std::min(ranks_, cores),
                              .caches = core::cache_sizes()};
    return host.usable_shared_cache();
  }

  const int local_ = load_.config().experts / ranks_;
  const std::size_t tokens_ = load_.config().max_tokens;
  const std::size_t top_k_ = load_.config().top_k;
  const std::size_t row_bytes_ = load_.row_bytes();
  const core::Kernels& kernels_ = core::best_kernels();
  const core::CopyKernel copy_ = tokens_ * top_k_ * row_bytes_ > usable_cache() / ranks_ / 2
                                     ? kernels_.streaming_copy
                                     : kernels_.copy;
  MPI_Datatype row_type_{};
  const cli::Rows packed_{tokens_ * top_k_, row_bytes_};
  const cli::Rows arrived_{ranks_ * tokens_ * top_k_, row_bytes_};
  const cli::Rows grouped_{ranks_ * tokens_ * top_k_, row_bytes_};
  const cli::Rows outputs_{ranks_ * tokens_ * top_k_, row_bytes_};
  std::vector<int> places_;
  std::vector<int> parcels_;
  std::vector<Choice> choices_out_;
  std::vector<Choice> choices_in_;
  std::vector<const std::byte*> terms_;
  std::vector<float> weights_;
};

}  // namespace tutti::bench
