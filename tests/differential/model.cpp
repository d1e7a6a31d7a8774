#include "model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace differential {
namespace {

using Bytes = std::vector<std::byte>;

Bits element_at(std::span<const std::byte> memory, std::size_t start, std::size_t size) {
  Bits element = 0;
  std::memcpy(&element, &memory[start], size);
  return element;
}

class Model {
 public:
  Model(const Program& program, std::size_t round) : program_(program), ranks_(program.ranks()) {
    for (int rank = 0; rank < program.ranks(); ++rank) {
      ranks_[rank].memory.resize(program.memory_bytes());
      program.fill_memory(ranks_[rank].memory, round, rank);
    }
  }

  void run(const Step& step) {
    const Call& call = step.front();
    const int peer = program_.comms[call.comm][call.peer];
    const std::size_t bytes = call.count * size_of(call.type);
    if (call.kind < Kind::barrier) return run_collective(step);
    if (call.kind == Kind::send)
      write(step.back(), peer, *step.back().out.start, read(call.rank, *call.in.start, bytes));
    if (call.kind == Kind::put || call.kind == Kind::put_signal)
      write(call, peer, call.remote_start, read(call.rank, *call.in.start, bytes));
    if (call.kind == Kind::get) write(call, call.rank, *call.out.start, read(peer, call.remote_start, bytes));
    if (call.kind != Kind::fill) return;
    Bytes values(bytes);
    fill(values, call.type, call.tag);
    write(call, call.rank, *call.out.start, values);
  }

  std::vector<Expectation> finish() { return std::move(ranks_); }

 private:
  Bytes read(int rank, std::size_t start, std::size_t bytes) const {
    const auto part = std::span(ranks_[rank].memory).subspan(start, bytes);
    return {part.begin(), part.end()};
  }

  void write(const Call& call, int rank, std::size_t start, const Bytes& values) {
    std::ranges::copy(values, ranks_[rank].memory.data() + start);
    ranks_[rank].writes.push_back({start, values.size(), &call});
  }

  static std::size_t start_of(const Buffer& buffer, std::size_t peer, tutti_type type) {
    return buffer.start.value_or(0) + buffer.offsets[peer] * size_of(type);
  }

  Hosts hosts_of(const Step& step) const {
    Hosts hosts;
    for (int member = 0; member < std::ssize(step); ++member) {
      const auto host = std::ranges::find(hosts, program_.hosts[step[member].rank], [&](const auto& known) {
        return program_.hosts[step[known.front()].rank];
      });
      (host != hosts.end() ? *host : hosts.emplace_back()).push_back(member);
    }
    return hosts;
  }

  Bytes reduced(const Step& step, const std::vector<Bytes>& inputs) const {
    const std::size_t size = size_of(step.front().type);
    const Hosts hosts = hosts_of(step);
    std::vector<Bits> factors;
    for (const Call& call : step)
      if (call.factor) factors.push_back(*call.factor);
    Bytes result(inputs.front().size());
    std::vector<Bits> operands(inputs.size());
    for (std::size_t at = 0; at < result.size(); at += size) {
      for (std::size_t from = 0; from < inputs.size(); ++from)
        operands[from] = element_at(inputs[from], at, size);
      const Bits element = reduce(step.front().type, step.front().op, operands, factors, hosts);
      std::memcpy(&result[at], &element, size);
    }
    return result;
  }

  // Each rank gets a block from each, and keeps them apart or reduces them.
  void run_collective(const Step& step) {
    const tutti_type type = step.front().type;
    std::vector<std::vector<Bytes>> blocks(step.size());
    for (std::size_t to = 0; to < step.size(); ++to)
      for (const Call& from : step)
        blocks[to].push_back(
            read(from.rank, start_of(from.in, to, type), from.in.counts[to] * size_of(type)));
    Bytes result;
    for (std::size_t to = 0; to < step.size(); ++to) {
      const Call& call = step[to];
      if (reduces(call.kind)) {
        if (to == 0 || call.kind != Kind::all_reduce) result = reduced(step, blocks[to]);
        write(call, call.rank, call.out.start.value_or(0), result);
        continue;
      }
      for (std::size_t from = 0; from < step.size(); ++from)
        write(call, call.rank, start_of(call.out, from, type), blocks[to][from]);
    }
  }

  const Program& program_;
  std::vector<Expectation> ranks_;
};

}  // namespace

std::string Expectation::difference_from(std::span<const std::byte> found) const {
  if (std::memcmp(memory.data(), found.data(), memory.size()) == 0) return {};
  std::vector<const Write*> last_write(memory.size());
  for (const Write& write : writes) std::fill_n(last_write.data() + write.start, write.bytes, &write);
  for (const Write& write : writes) {
    const std::size_t size = size_of(write.call->type);
    for (std::size_t at = write.start; at < write.start + write.bytes; ++at) {
      if (last_write[at] != &write || memory[at] == found[at]) continue;
      const std::size_t element = (at - write.start) / size;
      return fmt::format("element {} from {} is {:#x}, but the model has {:#x}", element,
                         describe(*write.call), element_at(found, write.start + element * size, size),
                         element_at(memory, write.start + element * size, size));
    }
  }
  return fmt::format("byte {} has changed, though no call writes it",
                     std::ranges::mismatch(memory, found).in1 - memory.begin());
}

std::vector<Expectation> predict(const Program& program, std::size_t round) {
  Model model(program, round);
  for (const Step& step : program.rounds[round].steps) model.run(step);
  return model.finish();
}

}  // namespace differential
