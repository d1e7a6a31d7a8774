#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "bindings.hpp"

namespace tutti::python {
namespace {

using namespace nb::literals;

// Asks for no format, since NumPy has none for types such as ml_dtypes'.
std::uintptr_t address_of(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<std::uintptr_t>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

nb::ndarray<nb::numpy, std::uint8_t> allocate(std::size_t bytes) {
  void* const memory = detail::create(tutti_mem_alloc, bytes);
  return {memory, {bytes}, nb::capsule(memory, [](void* unused) noexcept { tutti_mem_free(unused); })};
}

// Room for the blocks of `buffer`, without the gaps between them.
Buffer packed_like(const Buffer& buffer) {
  const std::size_t count =
      buffer.offsets.empty() ? buffer.memory.count : std::reduce(buffer.counts.begin(), buffer.counts.end());
  auto bytes = std::make_unique<std::vector<std::byte>>(count * tutti_type_size(buffer.memory.type));
  const Output memory(bytes->data(), count, buffer.memory.type);
  const nb::capsule owner(bytes.release(),
                          [](void* unused) noexcept { delete static_cast<std::vector<std::byte>*>(unused); });
  return {memory, buffer.element, owner};
}

// `packed` has as many elements as the blocks of `source`.
void copy_from(const Buffer& packed, const Buffer& source) {
  const std::size_t element = tutti_type_size(source.memory.type);
  const auto* const first = static_cast<const std::byte*>(source.memory.data);
  auto* next = static_cast<std::byte*>(packed.memory.data);
  if (source.offsets.empty()) std::copy_n(first, source.memory.count * element, next);
  for (std::size_t block = 0; block < source.offsets.size(); ++block)
    next = std::copy_n(first + source.offsets[block] * element, source.counts[block] * element, next);
}

}  // namespace

bool Buffer::permute(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides,
                     std::int64_t size, std::size_t lanes) {
  std::vector<tutti_axis> found;
  found.reserve(shape.size() + 1);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (shape[axis] == 0 || strides[axis] <= 0 || (size != 1 && strides[axis] % size != 0)) return false;
    found.push_back(
        {static_cast<std::size_t>(shape[axis]), (size == 1 ? strides[axis] : strides[axis] / size) * lanes});
  }
  std::size_t reach = lanes;
  for (std::size_t left = found.size(); left > 0; --left) {
    const auto next = std::ranges::find(found, reach, &tutti_axis::stride);
    if (next == found.end()) return false;
    reach *= next->length;
  }
  found.push_back({lanes, 1});
  axes = std::move(found);
  memory.count = reach;
  return true;
}

void bind_memory(nb::module_& module) {
  module.def("address_of", address_of);
  module.def("allocate", allocate);

  nb::class_<Buffer>(module, "Buffer")
      .def("__init__",
           [](Buffer* self, std::uintptr_t address, std::size_t count, int type, nb::object element,
              nb::object owner) {
             // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Python hands over memory.
             const Output memory(reinterpret_cast<void*>(address), count, static_cast<tutti_type>(type));
             new (self) Buffer{memory, std::move(element), std::move(owner)};
           })
      .def_prop_ro("address",
                   [](const Buffer& self) { return reinterpret_cast<std::uintptr_t>(self.memory.data); })
      .def_prop_ro("count", [](const Buffer& self) { return self.memory.count; })
      .def("permute",
           [](Buffer& self, const std::vector<std::int64_t>& shape, const std::vector<std::int64_t>& strides,
              std::int64_t size, std::size_t lanes) {
             return shape.size() == strides.size() && size > 0 && self.permute(shape, strides, size, lanes);
           })
      .def("packed_like", packed_like)
      .def("copy_from", copy_from)
      .def_ro("element", &Buffer::element)
      .def_ro("owner", &Buffer::owner)
      .def_rw("write_back", &Buffer::write_back)
      .def_rw("fill", &Buffer::fill)
      .def_rw("counts", &Buffer::counts)
      .def_rw("offsets", &Buffer::offsets);
}

}  // namespace tutti::python
