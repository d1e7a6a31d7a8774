// A kernel gets its job with every address checked and replaced by one that the host may touch.
#include <unistd.h>

#include <algorithm>
#include <span>
#include <vector>

#include "base/numbers.hpp"
#include "base/types.hpp"
#include "fake.hpp"
#include "simulated_grid.hpp"

namespace tutti::fake {
namespace {

using test::Grid;

template <class T>
void reach(const Device& device, T*& pointer, std::size_t bytes, std::size_t alignment) {
  require(address_of(pointer) % alignment == 0, Refusal::illegal_address);
  pointer = reinterpret_cast<T*>(resolve(device, address_of(pointer), bytes));
}

void reach_all(const Device& device, ReduceJob& job, tutti_type type) {
  const std::size_t element = core::element_size(type);
  const auto reach_array = [&](auto*& array, bool is_partial) {
    reach(device, array, job.count * element * (is_partial ? core::widening_of(type, job.op) : 1),
          job.aligned ? kVectorBytes : element);
  };
  for (int source = 0; source < job.source_count; ++source)
    reach_array(job.sources[source].data, (job.partial_sources >> source & 1) != 0);
  reach_array(job.out, !job.finishes);
  if (job.second_out != nullptr) reach_array(job.second_out, !job.finishes);
}

void reach_all(const Device& device, Page& page, bool counts) {
  for (std::size_t offset = 0; Page::kHeaderBytes + offset < Page::bytes_in(page.extent);) {
    auto& command = *reinterpret_cast<Command*>(&page.commands[offset]);
    void* const job = &command + 1;
    offset += command.bytes;
    if (command.kind == Command::Kind::reduce) {
      reach_all(device, *static_cast<ReduceJob*>(job), static_cast<tutti_type>(command.type));
    } else if (command.kind == Command::Kind::copy) {
      Span& span = *static_cast<Span*>(job);
      for (const DeviceAddress address : {address_of(span.to), address_of(span.from)})
        count_access(address, counts ? span.bytes : 0);
      reach(device, span.to, span.bytes, 1);
      reach(device, span.from, span.bytes, 1);
    } else if (command.kind != Command::Kind::barrier) {
      for (WordValue& goal : std::span(static_cast<WordValue*>(job), command.bytes / sizeof(WordValue)))
        reach(device, goal.word, sizeof *goal.word, sizeof *goal.word);
    }
  }
}

void launch_interpreter(std::string_view /*name*/, const void* given, Grid grid, StreamHandle stream) {
  RunJob job = *static_cast<const RunJob*>(given);
  for (FeedJob& feed : job.feeds)
    if (feed.blocks != 0) reach(current_device(), feed.link, sizeof *feed.link, alignof(BlockLink));
  const auto resume = [run = std::make_shared<test::SimulatedRun>(job, grid)](const Device& device) {
    using enum test::SimulatedRun::State;
    const auto state = run->resume([&](Page& page, bool is_first) { reach_all(device, page, is_first); });
    require(state != trapped, Refusal::illegal_address);
    return state == ended ? Advance::ended : state == moved ? Advance::some : Advance::none;
  };
  enqueue(stream, {resume, grid.blocks});
}

class Launch {
 public:
  Launch(const Device& device, std::string_view kernel, Grid grid)
      : device_(device), kernel_(kernel), grid_(grid) {
    const auto* const info =
        std::ranges::find(core::kTypes, kernel.substr(kernel.find('_') + 1), &core::TypeInfo::name);
    element_ = info->size;
  }

  void run(GatherJob job) const {
    auto spans = table(job.spans, job.count);
    for (Span& span : spans) {
      reach(span.to, span.bytes, 1);
      if (span.from != nullptr) reach(span.from, span.bytes, 1);
    }
    job.spans = spans.data();
    simulate(kernel_, &job, grid_);
  }

  void run(QuantizeJob job) const {
    auto rows = table(job.rows, job.count);
    for (QuantizedRow& row : rows) {
      reach(row.to, job.columns, 1);
      reach(row.scales, core::divide_up(job.columns, job.group) * sizeof(float), sizeof(float));
      reach(row.from, job.columns * element_, element_);
    }
    job.rows = rows.data();
    simulate(kernel_, &job, grid_);
  }

  void run(WeightedSumJob job) const {
    auto rows = table(job.rows, job.count);
    auto terms = table(job.terms, rows.back().end_of_terms);
    for (SummedRow& row : rows) reach(row.out, job.columns * element_, element_);
    for (Term& term : terms) reach(term.row, job.columns * element_, element_);
    job.rows = rows.data();
    job.terms = terms.data();
    simulate(kernel_, &job, grid_);
  }

 private:
  template <class T>
  void reach(T*& pointer, std::size_t bytes, std::size_t alignment) const {
    fake::reach(device_, pointer, bytes, alignment);
  }

  template <class T>
  std::vector<T> table(const T* entries, std::size_t count) const {
    if (count != 0) reach(entries, count * sizeof(T), alignof(T));
    return {entries, entries + count};
  }

  const Device& device_;
  std::string_view kernel_;
  Grid grid_;
  std::size_t element_;
};

struct Kernel {
  std::string_view name;
  void (*launch)(std::string_view name, const void* job, Grid grid, StreamHandle stream);
};

template <class Job>
void launch(std::string_view name, const void* job, Grid grid, StreamHandle stream) {
  enqueue_whole(stream, [=, copy = *static_cast<const Job*>(job)](const Device& device) {
    Launch(device, name, grid).run(copy);
  });
}

#define TUTTI_KERNEL(name, Job, body) Kernel{#name, launch<Job>},
std::array kernels{Kernel{"run", launch_interpreter}, TUTTI_FOR_EACH_KERNEL(TUTTI_KERNEL)};
#undef TUTTI_KERNEL

}  // namespace

Result cuModuleLoad(Module* module, const char* file) {
  return answer([&] {
    require(!is_set("reads_kernels") || access(file, R_OK) == 0, Refusal::file_not_found);
    *module = reinterpret_cast<Module>(&current_device());
  });
}

Result cuModuleGetFunction(Function* function, Module /*module*/, const char* name) {
  return answer([&] {
    auto* const found = std::ranges::find(kernels, name, &Kernel::name);
    require(found != kernels.end(), Refusal::not_found);
    *function = reinterpret_cast<Function>(found);
  });
}

Result cuLaunchKernel(Function function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                      unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                      StreamHandle stream, void** arguments, void** extra) {
  return answer([&] {
    require(blocks != 0 && threads != 0 && threads <= kThreadsPerBlock &&
                blocks_y * blocks_z * threads_y * threads_z == 1 && shared_bytes == 0 && extra == nullptr,
            Refusal::invalid_value);
    const Kernel& kernel = *reinterpret_cast<const Kernel*>(function);
    kernel.launch(kernel.name, arguments[0], {blocks, threads}, stream);
    if (std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr) static_cast<void>(cuStreamSynchronize(stream));
  });
}

}  // namespace tutti::fake
