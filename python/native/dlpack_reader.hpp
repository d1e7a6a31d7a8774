// Finds a tensor's memory in one call, where asking for its attributes would take seven.
#pragma once

#include <nanobind/ndarray.h>

#include "bindings.hpp"

namespace tutti::python {

inline nb::str interned(const char* name) { return nb::steal<nb::str>(PyUnicode_InternFromString(name)); }

enum class Access : std::uint8_t { read = 1, write = 2, update = 3 };

// Which orders of the elements a call can take.
enum class Order : bool { row_major, any };

// Serves plain, dense CPU tensors of the types that `general` has already accepted. It leaves to
// that function all calls that autograd or a tracer must hear more of than that the tensor has changed.
class DlpackReader {
 public:
  // `names` is the module of torch's private names.
  DlpackReader(const nb::capsule& table, nb::callable general, nb::handle names);

  // Whether a tracer or a dispatch mode watches this thread's calls.
  bool is_observed() const;
  // For a call that is not observed.
  std::optional<Buffer> read(nb::handle array, Access access, Order order) const;
  bool requires_grad(nb::handle array) const { return array.attr(requires_grad_).is(Py_True); }
  // Empty if DLPack has no words for it.
  std::optional<nb::dlpack::dltensor> describe(nb::handle array) const;
  // Of a tensor that has been read.
  std::size_t rows_of(nb::handle array) const;
  // Falls back on `general`.
  nb::object locate(nb::handle array, int access, bool in_any_order);

 private:
  struct Table;
  struct KnownType {
    nb::dlpack::dtype dtype;
    tutti_type type;
    nb::object element;
    nb::object own_dtype;
  };

  const Table& table_;
  nb::callable general_;
  nb::object increment_versions_;
  nb::object is_jit_tracing_;
  nb::object modes_;
  nb::object is_in_mode_;
  nb::str requires_grad_ = interned("requires_grad");
  nb::str is_negated_ = interned("is_neg");
  nb::str dtype_ = interned("dtype");
  std::vector<KnownType> types_;
};

}  // namespace tutti::python
