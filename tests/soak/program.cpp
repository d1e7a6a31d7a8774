#include "soak/program.hpp"

#include <numeric>

namespace tutti::test {
namespace {

constexpr std::size_t kMostWords = 200'000;

core::Groups hosts_of(const Comm& comm) {
  std::map<int, std::vector<int>> by_lowest;
  for (int rank = 0; const int lowest : comm.hosts()) by_lowest[lowest].push_back(rank++);
  core::Groups hosts;
  for (const auto& entry : by_lowest) hosts.push_back(entry.second);
  return hosts;
}

}  // namespace

std::size_t Program::draw_count() {
  const std::size_t bound = std::array<std::size_t, 5>{3, 40, 3000, 3000, kMostWords}[below(5)];
  return below(bound);
}

const Comm& Program::draw_comm() { return below(3) == 0 && part_ ? *part_ : world_; }

void Program::step() {
  constexpr std::array kSteps{
      &Program::run_even_collectives,   &Program::run_even_collectives, &Program::reduce_any_type,
      &Program::run_uneven_collectives, &Program::pass_along_a_chain,   &Program::exchange_in_a_group,
      &Program::overlap_on_a_stream,    &Program::put_and_signal,       &Program::dispatch_and_combine};
  (this->*(below(20) == 0 ? &Program::regroup : kSteps[below(kSteps.size())]))();
}

void Program::run_even_collectives() {
  const Comm& comm = draw_comm();
  const std::size_t count = draw_count() / 4;
  const bool in_place = below(2) == 0;
  expect_collectives(comm, count, in_place, draw_rank(comm));
}

void Program::reduce_any_type() {
  const Comm& comm = draw_comm();
  const auto type = static_cast<tutti_type>(below(core::kTypes.size()));
  const auto op = static_cast<tutti_op>(below(core::kTypes[type].integer ? TUTTI_XOR + 1 : TUTTI_AVG + 1));
  const std::size_t count = 1 + below(500);
  std::vector<Bytes> inputs;
  inputs.reserve(comm.size());
  for (const std::uint64_t seed = random_(); std::ssize(inputs) < comm.size();)
    inputs.push_back(random_elements(type, count, seed + inputs.size()));
  Bytes out(inputs.front().size());
  comm.all_reduce(Input(inputs[comm.rank()].data(), count, type), Output(out.data(), count, type), op);
  EXPECT_TRUE(comm.size() == 1 ||
              out == reduce_by_reference(type, static_cast<core::Operator>(op), inputs, {}, hosts_of(comm)))
      << "type " << type << ", operator " << op;
}

void Program::run_uneven_collectives() {
  const Comm& comm = draw_comm();
  const std::size_t unit = draw_count() / 8;
  const std::size_t salt = below(7);
  const auto count_between = [&](int from, int to) { return (from * 3 + to + salt) % 4 * unit; };
  std::vector<std::size_t> sent;
  std::vector<std::size_t> received;
  std::vector<std::size_t> shares;
  Words in;
  Words wanted;
  Words gathered;
  for (int peer = 0; peer < comm.size(); ++peer) {
    std::ranges::copy(words_of(comm.rank(), sent.emplace_back(count_between(comm.rank(), peer)), peer),
                      back_inserter(in));
    std::ranges::copy(words_of(peer, received.emplace_back(count_between(peer, comm.rank())), comm.rank()),
                      back_inserter(wanted));
    std::ranges::copy(words_of(peer, shares.emplace_back(count_between(peer, 0))), back_inserter(gathered));
  }
  Words out(wanted.size());
  comm.all_to_all_v(in, {sent}, out, {received});
  EXPECT_TRUE(same(out, wanted));

  const Words own = words_of(comm.rank(), shares[comm.rank()]);
  out.assign(gathered.size(), 0);
  comm.all_gather_v(own, out, {shares});
  EXPECT_TRUE(same(out, gathered));

  const int root = draw_rank(comm);
  std::ranges::fill(out, 0);
  comm.gather_v(own, out, {shares}, root);
  EXPECT_TRUE(comm.rank() != root || same(out, gathered));
  Words share(own.size());
  comm.scatter_v(gathered, {shares}, share, root);
  EXPECT_TRUE(same(share, own));

  in = words_of(comm.rank(), gathered.size());
  comm.reduce_scatter_v(in, {shares}, share);
  EXPECT_TRUE(same(
      share, sums_of(comm.size(), share.size(), std::reduce(shares.begin(), shares.begin() + comm.rank()))));
}

void Program::pass_along_a_chain() {
  const Comm& comm = draw_comm();
  const Words wanted = words_of(0, draw_count());
  Words data = comm.rank() == 0 ? wanted : Words(wanted.size());
  if (comm.rank() > 0) comm.recv(data, comm.rank() - 1, 1);
  EXPECT_TRUE(same(data, wanted));
  if (comm.rank() + 1 < comm.size()) comm.send(data, comm.rank() + 1, 1);
}

void Program::exchange_in_a_group() {
  const std::size_t count = draw_count();
  const int shift = draw_rank(world_);
  const int source = (world_.rank() + world_.size() - shift) % world_.size();
  const Comm& other = draw_comm();
  const Words own = words_of(world_.rank(), count);
  Words received(count);
  Words sums = words_of(other.rank(), count);
  Group group;
  world_.recv(received, source);
  other.all_reduce(sums);
  world_.send(own, (world_.rank() + shift) % world_.size());
  group.end();
  EXPECT_TRUE(same(received, words_of(source, count)));
  EXPECT_TRUE(same(sums, sums_of(other.size(), count)));
}

void Program::overlap_on_a_stream() {
  const Comm& comm = draw_comm();
  Words first = words_of(comm.rank(), draw_count());
  Words second = words_of(comm.rank(), draw_count());
  const int root = draw_rank(comm);
  const Stream stream = below(2) == 0 ? Stream() : Stream::unordered();
  const Request summed = comm.on(stream).all_reduce(first);
  comm.on(stream).broadcast(second, root);
  summed.wait();
  EXPECT_TRUE(same(first, sums_of(comm.size(), first.size())));
  stream.synchronize();
  EXPECT_TRUE(same(second, words_of(root, second.size())));
}

void Program::put_and_signal() {
  if (!inbox_) world_.register_window(inbox_.emplace(kMostWords), window_);
  const int previous = (world_.rank() + world_.size() - 1) % world_.size();
  const std::size_t first = below(1000);
  const Words data = words_of(world_.rank(), draw_count(), first);
  world_.put_signal(data, (world_.rank() + 1) % world_.size(), window_);
  world_.wait_signal(previous);
  EXPECT_TRUE(same(std::span(*inbox_).first(data.size()), words_of(previous, data.size(), first)));
  world_.barrier();
}

void Program::dispatch_and_combine() {
  const moe::Config config{.experts = 11, .top_k = 3, .hidden = 37, .max_tokens = 9, .type = TUTTI_BF16};
  if (!exchange_) exchange_.emplace(world_, config);
  ExpertTrip(world_, *exchange_, {config, below(1000), below(2) == 0}).run();
}

void Program::regroup() {
  const int colors = 1 + static_cast<int>(below(3));
  part_ = world_.split(world_.rank() % colors, -world_.rank());
}

}  // namespace tutti::test
