#include <nanobind/ndarray.h>

#include <cstdint>

#include "bindings.hpp"

namespace tutti::python {
namespace {

using namespace nb::literals;

// Asks for no format, since NumPy has none for types such as ml_dtypes'.
std::uintptr_t address_of(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<std::uintptr_t>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

nb::ndarray<nb::numpy, std::uint8_t> allocate(std::size_t bytes) {
  void* const memory = detail::create(tutti_mem_alloc, bytes);
  return {memory, {bytes}, nb::capsule(memory, [](void* unused) noexcept { tutti_mem_free(unused); })};
}

Buffer packed_copy(const Buffer& buffer) {
  const std::size_t element = tutti_type_size(buffer.memory.type);
  const bool is_packed = buffer.offsets.empty();
  const std::vector<std::size_t> counts = is_packed ? std::vector{buffer.memory.count} : buffer.counts;
  auto bytes = std::make_unique<std::vector<std::byte>>();
  for (std::size_t block = 0; block < counts.size(); ++block) {
    const auto* const first =
        static_cast<const std::byte*>(buffer.memory.data) + (is_packed ? 0 : buffer.offsets[block] * element);
    bytes->insert(bytes->end(), first, first + counts[block] * element);
  }
  const Output memory(bytes->data(), bytes->size() / element, buffer.memory.type);
  const nb::capsule owner(bytes.release(),
                          [](void* unused) noexcept { delete static_cast<std::vector<std::byte>*>(unused); });
  return {memory, buffer.element, owner, nb::none(), buffer.counts};
}

}  // namespace

void bind_memory(nb::module_& module) {
  module.def("address_of", address_of);
  module.def("allocate", allocate);

  nb::class_<Buffer>(module, "Buffer")
      .def("__init__",
           [](Buffer* self, std::uintptr_t address, std::size_t count, int type, nb::object element,
              nb::object owner) {
             // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Python hands over memory.
             const Output memory(reinterpret_cast<void*>(address), count, static_cast<tutti_type>(type));
             new (self) Buffer{memory, std::move(element), std::move(owner), nb::none()};
           })
      .def_prop_ro("address",
                   [](const Buffer& self) { return reinterpret_cast<std::uintptr_t>(self.memory.data); })
      .def_prop_ro("count", [](const Buffer& self) { return self.memory.count; })
      .def("copy", packed_copy)
      .def_ro("element", &Buffer::element)
      .def_ro("owner", &Buffer::owner)
      .def_rw("write_back", &Buffer::write_back)
      .def_rw("counts", &Buffer::counts)
      .def_rw("offsets", &Buffer::offsets);
}

}  // namespace tutti::python
