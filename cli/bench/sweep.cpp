#include "cli/bench/sweep.hpp"

#include "base/machine.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

using namespace core;

constexpr std::size_t kMaxRows = 1'000'000;

std::pair<int, int> pick_roots(std::string_view wanted, int ranks, bool rooted) {
  if (wanted == "all") return {0, rooted ? ranks : 1};
  const std::int64_t root = parse_integer(wanted).value_or(-1);
  if (root < 0 || root >= ranks)
    fail(TUTTI_INVALID_ARGUMENT, "--root is '{}'; it must be 0 to {}, or all", wanted, ranks - 1);
  return rooted ? std::pair<int, int>(root, root + 1) : std::pair(0, 1);
}

std::vector<std::size_t> pick_sizes(const BenchOptions& options, int ranks) {
  if (options.min_bytes > options.max_bytes)
    fail(TUTTI_INVALID_ARGUMENT, "--minbytes ({}) is above --maxbytes ({}); raise -e or lower -b",
         options.min_bytes, options.max_bytes);
  if (options.max_bytes * 2 * ranks > host_memory_bytes())
    fail(TUTTI_INVALID_ARGUMENT,
         "{} ranks with two buffers of {} bytes need more than this host's {} bytes; lower -e", ranks,
         options.max_bytes, host_memory_bytes());
  std::vector<std::size_t> sizes;
  for (std::size_t size = options.min_bytes; size <= options.max_bytes && sizes.size() <= kMaxRows;) {
    sizes.push_back(size);
    size = options.step_bytes != 0 ? size + options.step_bytes
                                   : std::max<std::size_t>(1, size * options.step_factor);
  }
  return sizes;
}

}  // namespace

bool sweep_depends_on_order(const BenchOptions& options) {
  for (const tutti_type type : pick_types(options.type))
    for (const Operator op : pick_operators(options.op))
      if (applies_to(op, type) && depends_on_order(type, op)) return true;
  return false;
}

std::vector<Task> plan_sweep(const BenchOptions& options, int ranks, int ranks_here) {
  Task task = pick_operation(options.operation);
  task.ranks = ranks;
  const auto types = pick_types(options.type);
  auto ops = pick_operators(options.op);
  const auto [first_root, end_root] = pick_roots(options.root, ranks, meaning_of(task.collective).rooted());
  if (task.collective == Collective::barrier) return {task};
  if (!task.reduces()) ops = {Operator::sum};
  const std::vector<std::size_t> sizes = pick_sizes(options, ranks_here);
  if (types.size() * ops.size() * (end_root - first_root) * sizes.size() * options.cycles > kMaxRows)
    fail(TUTTI_INVALID_ARGUMENT, "the table would have over {} rows; take larger steps", kMaxRows);

  std::vector<Task> tasks;
  for (const tutti_type type : types) {
    task.type = type;
    for (const Operator op : ops) {
      task.op = op;
      for (task.root = first_root; task.root < end_root && applies_to(op, type); ++task.root) {
        for (const std::size_t size : sizes) {
          task.count = size / element_size(type) / task.blocks();
          tasks.push_back(task);
        }
      }
    }
  }
  if (tasks.empty())
    fail(TUTTI_INVALID_ARGUMENT, "--op {} needs an integer --datatype, such as int32", options.op);
  return tasks;
}

}  // namespace tutti::cli
