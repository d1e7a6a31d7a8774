#include "cli/bench/workload.hpp"

#include <cstring>

#include "check/reference.hpp"

namespace tutti::cli {
namespace {

using namespace core;

// A prime, so that data moved by any number of pieces or lines is out of step.
constexpr std::size_t kPeriod = 1021;

// Whole numbers, and factors that are exact and rarely overflow, so any order of operations agrees.
Scalar input_element(const Task& task, int rank, int block, std::size_t index) {
  const std::uint64_t random = mix(mix(mix(1, rank), block), index) >> 32;
  if (task.op != Operator::prod) return encode(task.type, static_cast<double>(random % 101) - 50);
  const std::array<double, 4> factors =
      kTypes[task.type].integer ? std::array{1.0, -1.0, 3.0, 5.0} : std::array{1.0, -1.0, 2.0, 0.5};
  return encode(task.type, factors[random % factors.size()]);
}

}  // namespace

double weight_of(int rank) { return 1 + rank % 2; }

template <class ElementAt>
Workload::Tile Workload::make_tile(ElementAt element_at) const {
  Tile tile(2 * kPeriod * element_);
  for (std::size_t index = 0; index < kPeriod; ++index) {
    const Scalar element = element_at(index);
    for (const std::size_t copy : {index, index + kPeriod})
      std::memcpy(&tile[copy * element_], element.bytes.data(), element_);
  }
  return tile;
}

template <class Visit>
void Workload::for_each_run(std::byte* buffer, const std::vector<Tile>& tiles, Visit visit) const {
  for (std::size_t block = 0; block < tiles.size(); ++block)
    for (std::size_t at = 0; at < task_.count; at += kPeriod)
      visit(buffer + (block * task_.count + at) * element_, &tiles[block][shift_ * element_],
            std::min(kPeriod, task_.count - at) * element_);
}

Workload::Workload(const Task& task, int rank, std::byte* first, std::byte* second)
    : task_(task), element_(element_size(task.type)), in_(first), out_(second) {
  const Meaning& meaning = meaning_of(task.collective);
  if (first == second) {
    in_ += meaning.alias(rank).out * task.block_bytes();
    out_ += meaning.alias(rank).in * task.block_bytes();
  }
  for (int block = 0; meaning.in.exists_on(rank, task.root) && block < meaning.in.blocks(task.ranks); ++block)
    inputs_.push_back(make_tile([&](std::size_t index) { return input_element(task, rank, block, index); }));

  std::vector<Scalar> weights(task.ranks);
  for (int peer = 0; peer < task.ranks; ++peer)
    weights[peer] = encode(weight_type(task.type), weight_of(peer));
  std::vector<Scalar> operands(task.ranks);
  for (int block = 0; meaning.out.exists_on(rank, task.root) && block < meaning.out.blocks(task.ranks);
       ++block) {
    const Origin origin = meaning.origin(rank, block, task.root);
    outputs_.push_back(make_tile([&](std::size_t index) {
      if (task.ring) return input_element(task, (rank + task.ranks - 1) % task.ranks, 0, index);
      if (!meaning.reduces) return input_element(task, origin.rank, origin.block, index);
      for (int peer = 0; peer < task.ranks; ++peer)
        operands[peer] = input_element(task, peer, origin.block, index);
      return reduce_reference(task.type, task.op, operands, weights);
    }));
  }
}

void Workload::write_input() {
  shift_ = (shift_ + 1) % kPeriod;
  for_each_run(in_, inputs_, [](std::byte* run, const std::byte* tile, std::size_t bytes) {
    std::memcpy(run, tile, bytes);
  });
}

void Workload::spoil_output() {
  for_each_run(out_, outputs_,
               [](std::byte* run, const std::byte*, std::size_t bytes) { std::memset(run, 0xa5, bytes); });
}

void Workload::read_output() {
  std::uint32_t sum = 0;
  const std::size_t words = outputs_.size() * task_.block_bytes() / sizeof sum;
  for (std::size_t index = 0; index < words; ++index) {
    std::uint32_t word = 0;
    std::memcpy(&word, out_ + index * sizeof word, sizeof word);
    sum += word;
  }
  checksum_ += sum;
}

std::size_t Workload::count_wrong() const {
  std::size_t wrong = 0;
  for_each_run(out_, outputs_, [&](const std::byte* run, const std::byte* tile, std::size_t bytes) {
    if (std::memcmp(run, tile, bytes) == 0) return;
    for (std::size_t at = 0; at < bytes; at += element_)
      wrong += std::memcmp(run + at, tile + at, element_) != 0 ? 1 : 0;
  });
  return wrong;
}

}  // namespace tutti::cli
