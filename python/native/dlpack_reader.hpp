// Finds a tensor's memory in one call, where asking for its attributes would take seven.
#pragma once

#include <nanobind/ndarray.h>

#include "bindings.hpp"

namespace tutti::python {

inline nb::str interned(const char* name) { return nb::steal<nb::str>(PyUnicode_InternFromString(name)); }

// Serves plain, contiguous CPU tensors of the types that `general` has already accepted.
class DlpackReader {
 public:
  DlpackReader(const nb::capsule& table, nb::callable general);

  std::optional<Buffer> read(nb::handle array) const;
  // Falls back on `general`.
  nb::object locate(nb::handle array, nb::handle access);

 private:
  struct Table;
  struct KnownType {
    nb::dlpack::dtype dtype;
    tutti_type type;
    nb::object element;
    nb::object own_dtype;
  };

  std::optional<nb::dlpack::dltensor> describe(nb::handle array) const;

  const Table& table_;
  nb::callable general_;
  nb::str is_negated_ = interned("is_neg");
  nb::str dtype_ = interned("dtype");
  std::vector<KnownType> types_;
};

}  // namespace tutti::python
