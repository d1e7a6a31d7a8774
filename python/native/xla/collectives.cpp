#include "collectives.hpp"

#include <array>
#include <complex>
#include <span>
#include <vector>

#include "pages.hpp"

namespace tutti::python::xla {
namespace {

bool is_complex(Datatype type) { return type == Datatype::c64 || type == Datatype::c128; }

// A complex number travels as its two parts.
std::size_t parts_in(int count, Datatype type) { return checked_count(count) * (is_complex(type) ? 2 : 1); }

tutti_type complex_type(const char* name, tutti_type part) {
  check(tutti_type_named(&part, name, part));
  return part;
}

tutti_type part_type(Datatype type) {
  static const std::array types{TUTTI_I8,
                                TUTTI_U8,
                                TUTTI_I16,
                                TUTTI_U16,
                                TUTTI_I32,
                                TUTTI_U32,
                                TUTTI_I64,
                                TUTTI_U64,
                                TUTTI_F32,
                                TUTTI_F64,
                                complex_type("complex64", TUTTI_F32),
                                complex_type("complex128", TUTTI_F64)};
  const std::size_t index = static_cast<std::size_t>(type) - static_cast<std::size_t>(Datatype::i8);
  if (index >= types.size())
    throw Error(TUTTI_UNSUPPORTED, "this version of jaxlib passes a type that tutticcl.jax does not know");
  return types[index];
}

std::size_t bytes_in(int count, Datatype type) {
  return parts_in(count, type) * tutti_type_size(part_type(type));
}

tutti_op operator_on_parts(Operator op, Datatype type) {
  if (op != Operator::sum && is_complex(type))
    throw Error(TUTTI_UNSUPPORTED, "complex numbers have no order, and so no minimum or maximum");
  switch (op) {
    case Operator::sum: return TUTTI_SUM;
    case Operator::product: return TUTTI_PROD;
    case Operator::min: return TUTTI_MIN;
    case Operator::max: return TUTTI_MAX;
  }
  throw Error(TUTTI_UNSUPPORTED, "this version of jaxlib passes an operator that tutticcl.jax does not know");
}

// An all-gather or an all-to-all: either brings one block of factors from each rank.
using Collect = decltype(&tutti_all_gather);

template <class Number>
void multiply_as(Collect collect, const Communicator& comm, const void* in, void* out, int count,
                 Datatype type) {
  const std::span products(static_cast<Number*>(out), checked_count(count));
  std::vector<Number> factors(products.size() * comm.size());
  check(collect(comm.get(), in, factors.data(), parts_in(count, type), part_type(type)));
  for (std::size_t index = 0; index < products.size(); ++index) {
    products[index] = factors[index];
    for (int rank = 1; rank < comm.size(); ++rank) products[index] *= factors[rank * products.size() + index];
  }
}

// The one reduction that does not work part by part.
bool is_complex_product(Datatype type, Operator op) { return is_complex(type) && op == Operator::product; }

void multiply(Collect collect, const Communicator& comm, const void* in, void* out, int count,
              Datatype type) {
  if (type == Datatype::c64)
    multiply_as<std::complex<float>>(collect, comm, in, out, count, type);
  else
    multiply_as<std::complex<double>>(collect, comm, in, out, count, type);
}

}  // namespace

std::size_t checked_count(int count) {
  if (count < 0)
    throw Error(
        TUTTI_UNSUPPORTED,
        "XLA counts in 32 bits, so a collective must have fewer than 2^31 elements from each process, and "
        "a block of ppermute or all_to_all less than 2 GiB; split the array");
  return static_cast<std::size_t>(count);
}

void all_reduce(const Communicator& comm, const void* in, void* out, int count, Datatype type, Operator op) {
  prefer_huge_pages(out, bytes_in(count, type));
  if (is_complex_product(type, op)) return multiply(tutti_all_gather, comm, in, out, count, type);
  check(tutti_all_reduce(comm.get(), in, out, parts_in(count, type), part_type(type),
                         operator_on_parts(op, type)));
}

void reduce_scatter(const Communicator& comm, const void* in, void* out, int count, Datatype type,
                    Operator op) {
  prefer_huge_pages(out, bytes_in(count, type));
  if (is_complex_product(type, op)) return multiply(tutti_all_to_all, comm, in, out, count, type);
  check(tutti_reduce_scatter(comm.get(), in, out, parts_in(count, type), part_type(type),
                             operator_on_parts(op, type)));
}

void all_gather(const Communicator& comm, const void* in, void* out, int count, Datatype type) {
  prefer_huge_pages(out, bytes_in(count, type) * comm.size());
  check(tutti_all_gather(comm.get(), in, out, parts_in(count, type), part_type(type)));
}

}  // namespace tutti::python::xla
