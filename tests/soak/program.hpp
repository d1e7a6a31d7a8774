// A random program that all ranks draw alike from one seed. Every step checks its results.
#pragma once

#include <random>

#include "support/conformance.hpp"
#include "support/experts.hpp"

namespace tutti::test {

class Program {
 public:
  Program(const Comm& world, std::uint64_t seed) : world_(world), random_(seed) {}

  void step();

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::size_t draw_count();
  int draw_rank(const Comm& comm) { return static_cast<int>(below(1000)) % comm.size(); }
  const Comm& draw_comm();

  void run_even_collectives();
  void reduce_any_type();
  void run_uneven_collectives();
  void pass_along_a_chain();
  void exchange_in_a_group();
  void overlap_on_a_stream();
  void put_and_signal();
  void dispatch_and_combine();
  void regroup();

  const Comm& world_;
  std::mt19937_64 random_;
  std::optional<Comm> part_;
  std::optional<SharedArray<Word>> inbox_;
  tutti_window* window_ = nullptr;
  std::optional<moe::Exchange> exchange_;
};

}  // namespace tutti::test
