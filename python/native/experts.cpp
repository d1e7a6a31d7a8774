#include <nanobind/ndarray.h>
#include <nanobind/stl/unique_ptr.h>

#include "bindings.hpp"

namespace tutti::python {
namespace {

using MaybeBuffer = std::optional<const Buffer*>;
using Bytes = nb::ndarray<nb::numpy, std::uint8_t>;

Input input_of(MaybeBuffer buffer) { return buffer ? Input((*buffer)->memory) : Input(); }

// The Python code has checked its type.
template <class T>
std::span<const T> span_of(MaybeBuffer buffer) {
  return {static_cast<const T*>(input_of(buffer).data), input_of(buffer).count};
}

Bytes bytes_of(Input memory, nb::handle owner) {
  // NumPy wants an address even for nothing.
  alignas(8) static std::uint8_t nothing = 0;
  return {memory.count != 0 ? const_cast<void*>(memory.data) : &nothing,
          {memory.count * tutti_type_size(memory.type)},
          owner};
}

template <auto kPart>
Bytes part_of(nb::handle batch) {
  const auto part = (nb::cast<const moe::Batch&>(batch).*kPart)();
  if constexpr (std::is_same_v<decltype(part), const Output>)
    return bytes_of(part, batch);
  else
    return bytes_of(std::as_bytes(part), batch);
}

std::unique_ptr<moe::Exchange> create_exchange(const Handle& handle, int experts, int top_k,
                                               std::size_t hidden, std::size_t max_tokens, int type,
                                               int layout, std::size_t alignment, std::size_t max_rows,
                                               int shared_experts, int shared_ranks,
                                               std::vector<std::vector<int>> placement,
                                               std::optional<const Queue*> queue) {
  const moe::Config config{experts,
                           top_k,
                           hidden,
                           max_tokens,
                           static_cast<tutti_type>(type),
                           static_cast<tutti_moe_layout>(layout),
                           alignment,
                           max_rows,
                           shared_experts,
                           shared_ranks,
                           std::move(placement)};
  const auto comm = handle.share();
  return result_unlocked(
      [&] { return std::make_unique<moe::Exchange>(*comm, config, queue ? &(*queue)->stream : nullptr); });
}

std::optional<moe::Batch> dispatch(const moe::Exchange& exchange, bool whole, const Buffer& rows,
                                   MaybeBuffer ids, MaybeBuffer weights, MaybeBuffer active_tokens,
                                   MaybeBuffer active_choices, int quantization, bool power_of_two_scales,
                                   MaybeBuffer scales, std::optional<const moe::Batch*> like,
                                   std::size_t max_tokens) {
  const moe::Tokens tokens{rows.memory,
                           input_of(ids),
                           span_of<float>(weights),
                           span_of<std::uint8_t>(active_tokens),
                           span_of<std::uint8_t>(active_choices),
                           static_cast<tutti_moe_quantization>(quantization),
                           power_of_two_scales,
                           span_of<float>(scales),
                           like.value_or(nullptr),
                           max_tokens};
  return result_unlocked([&] { return whole ? exchange.dispatch(tokens) : exchange.dispatch_send(tokens); });
}

void combine(const moe::Exchange& exchange, bool whole, const moe::Batch& batch, const Buffer& rows,
             const Buffer& out, MaybeBuffer weights, MaybeBuffer shared, MaybeBuffer second_shared,
             bool presum) {
  const moe::Results results{rows.memory,      out.memory, span_of<float>(weights),
                             input_of(shared), presum,     input_of(second_shared)};
  wait_unlocked([&] { whole ? exchange.combine(batch, results) : exchange.combine_send(batch, results); });
}

Bytes lend_outputs(const moe::Exchange& exchange, nb::handle batch) {
  const auto& state = nb::cast<const moe::Batch&>(batch);
  Output room = result_unlocked([&] { return exchange.outputs(state); });
  return bytes_of(room, batch);
}

}  // namespace

void bind_experts(nb::module_& module) {
  using moe::Batch;
  using moe::Exchange;
  nb::class_<Batch>(module, "Batch")
      .def("row_count", &Batch::row_count)
      .def("rows", part_of<&Batch::rows>)
      .def("counts", part_of<&Batch::counts>)
      .def("offsets", part_of<&Batch::offsets>)
      .def("origins", part_of<&Batch::origins>)
      .def("local_ids", part_of<&Batch::local_ids>)
      .def("weights", part_of<&Batch::weights>)
      .def("scales", part_of<&Batch::scales>);
  nb::class_<Exchange>(module, "Exchange")
      .def("local_experts",
           [](const Exchange& self, int rank) {
             const std::span<const int> ids = self.local_experts(rank);
             return std::vector(ids.begin(), ids.end());
           })
      .def("load", &Exchange::load)
      .def("dispatch", dispatch)
      .def("dispatch_receive",
           [](const Exchange& self, Batch& batch) { wait_unlocked([&] { self.dispatch_receive(batch); }); })
      .def("outputs", lend_outputs)
      .def("combine", combine)
      .def("combine_receive", [](const Exchange& self, const Batch& batch) {
        wait_unlocked([&] { self.combine_receive(batch); });
      });
  // The last argument is the stream.
  module.def("create_exchange", create_exchange, nb::keep_alive<0, 13>());
}

}  // namespace tutti::python
