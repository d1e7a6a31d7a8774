#include "dlpack_reader.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace tutti::python {
namespace {

// Empty unless the elements lie packed in row-major order.
std::optional<std::size_t> packed_count(const nb::dlpack::dltensor& tensor) {
  std::int64_t count = 1;
  for (int axis = tensor.ndim; axis-- > 0; count *= tensor.shape[axis])
    if (tensor.shape[axis] != 1 && tensor.strides != nullptr && tensor.strides[axis] != count)
      return std::nullopt;
  return count;
}

}  // namespace

// The start of DLPack's table of C functions, which a tensor's class offers in a capsule.
struct DlpackReader::Table {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_table;
  std::array<void (*)(), 3> owning_functions;
  int (*describe)(void* tensor, nb::dlpack::dltensor* description);
};

DlpackReader::DlpackReader(const nb::capsule& table, nb::callable general, nb::handle names)
    : table_(*static_cast<const Table*>(table.data("dlpack_exchange_api"))),
      general_(std::move(general)),
      increment_versions_(names.attr("increment_versions")),
      is_jit_tracing_(names.attr("is_jit_tracing")),
      modes_(names.attr("modes")),
      is_in_mode_(names.attr("DISPATCH_MODE_FLAG")) {}

std::optional<nb::dlpack::dltensor> DlpackReader::describe(nb::handle array) const {
  nb::dlpack::dltensor tensor;
  if (table_.major_version == 1 && table_.describe != nullptr && table_.describe(array.ptr(), &tensor) == 0)
    return tensor;
  PyErr_Clear();
  return std::nullopt;
}

bool DlpackReader::is_observed() const {
  return modes_.attr(is_in_mode_).is(Py_True) || is_jit_tracing_().is(Py_True);
}

std::size_t DlpackReader::rows_of(nb::handle array) const {
  const auto tensor = describe(array);
  return tensor && tensor->ndim > 0 ? tensor->shape[0] : 1;
}

std::optional<Buffer> DlpackReader::read(nb::handle array, Access access, Order order) const {
  const auto tensor = describe(array);
  if (!tensor || tensor->data == nullptr || tensor->device.device_type != nb::device::cpu::value)
    return std::nullopt;
  const auto known = std::ranges::find(types_, tensor->dtype, &KnownType::dtype);
  const auto count = packed_count(*tensor);
  // DLPack cannot say that a negation is pending.
  if (known == types_.end() || (!count && order == Order::row_major) || array.attr(is_negated_)().is(Py_True))
    return std::nullopt;
  // It describes the integers of fewer than eight bits as bytes.
  if (tensor->dtype.bits == 8 && !array.attr(dtype_).is(known->own_dtype)) return std::nullopt;
  const Output memory(static_cast<std::byte*>(tensor->data) + tensor->byte_offset, count.value_or(0),
                      known->type);
  std::optional<Buffer> buffer = Buffer{memory, known->element, nb::borrow(array)};
  const auto axes = static_cast<std::size_t>(tensor->ndim);
  buffer->shape = {tensor->shape, axes};
  if (!count && !buffer->permute(buffer->shape, {tensor->strides, axes}, 1, 1)) return std::nullopt;
  if (access != Access::read) {
    if (requires_grad(array)) return std::nullopt;
    increment_versions_(nb::make_tuple(array));
  }
  return buffer;
}

nb::object DlpackReader::locate(nb::handle array, int access, bool in_any_order) {
  if (auto buffer = is_observed()
                        ? std::nullopt
                        : read(array, static_cast<Access>(access), static_cast<Order>(in_any_order)))
    return nb::cast(std::move(*buffer));
  nb::object located = general_(array, access, in_any_order);
  // A subclass stands for device memory, whose elements are not the host's.
  if (!located.type().is(nb::type<Buffer>())) return located;
  const auto& buffer = nb::cast<const Buffer&>(located);
  // A complex tensor may have a conjugation pending, and the types without arithmetic share descriptions.
  const bool is_plain = nb::cast<int>(buffer.element.attr("lanes")) == 1 &&
                        nb::len(nb::getattr(buffer.element, "operators")) != 0;
  const auto tensor = is_plain ? describe(array) : std::nullopt;
  if (tensor && std::ranges::find(types_, tensor->dtype, &KnownType::dtype) == types_.end())
    types_.push_back({tensor->dtype, buffer.memory.type, buffer.element, array.attr(dtype_)});
  return located;
}

void bind_dlpack_reader(nb::module_& module) {
  nb::class_<DlpackReader>(module, "DlpackReader")
      .def(nb::init<nb::capsule, nb::callable, nb::handle>())
      .def("locate", &DlpackReader::locate);
}

}  // namespace tutti::python
