#include "mpi/library/predefined.hpp"

#include <bit>
#include <optional>

#include "mpi/library/library.hpp"

namespace tutti::mpi {
namespace {

using enum TypeClass;

struct TypeEntry {
  Predefined handle;
  TypeClass type_class;
  bool is_unsigned = false;
};

constexpr auto kTypeEntries = std::to_array<TypeEntry>({
    {{"ompi_mpi_signed_char", 0x4c000118, 0x244}, c_integer},
    {{"ompi_mpi_short", 0x4c000203, 0x208}, c_integer},
    {{"ompi_mpi_int", 0x4c000405, 0x209}, c_integer},
    {{"ompi_mpi_long", 0x4c000807, 0x20a}, c_integer},
    {{"ompi_mpi_long_long_int", 0x4c000809, 0x20b}, c_integer},
    {{"ompi_mpi_int8_t", 0x4c000137, 0x240}, c_integer},
    {{"ompi_mpi_int16_t", 0x4c000238, 0x248}, c_integer},
    {{"ompi_mpi_int32_t", 0x4c000439, 0x250}, c_integer},
    {{"ompi_mpi_int64_t", 0x4c00083a, 0x258}, c_integer},
    {{"ompi_mpi_unsigned_char", 0x4c000102, 0x245}, c_integer, true},
    {{"ompi_mpi_unsigned_short", 0x4c000204, 0x20c}, c_integer, true},
    {{"ompi_mpi_unsigned", 0x4c000406, 0x20d}, c_integer, true},
    {{"ompi_mpi_unsigned_long", 0x4c000808, 0x20e}, c_integer, true},
    {{"ompi_mpi_unsigned_long_long", 0x4c000819, 0x20f}, c_integer, true},
    {{"ompi_mpi_uint8_t", 0x4c00013b, 0x241}, c_integer, true},
    {{"ompi_mpi_uint16_t", 0x4c00023c, 0x249}, c_integer, true},
    {{"ompi_mpi_uint32_t", 0x4c00043d, 0x251}, c_integer, true},
    {{"ompi_mpi_uint64_t", 0x4c00083e, 0x259}, c_integer, true},
    {{"ompi_mpi_aint", 0x4c000843, 0x201}, other_integer},
    {{"ompi_mpi_offset", 0x4c000844, 0x203}, other_integer},
    {{"ompi_mpi_count", 0x4c000845, 0x202}, other_integer},
    {{"ompi_mpi_integer", 0x4c00041b, 0x219}, other_integer},
    {{"ompi_mpi_integer1", 0x4c00012d, 0x2c1}, other_integer},
    {{"ompi_mpi_integer2", 0x4c00022f, 0x2c9}, other_integer},
    {{"ompi_mpi_integer4", 0x4c000430, 0x2d1}, other_integer},
    {{"ompi_mpi_integer8", 0x4c000831, 0x2d9}, other_integer},
    {{"ompi_mpi_float", 0x4c00040a, 0x210}, real},
    {{"ompi_mpi_double", 0x4c00080b, 0x214}, real},
    {{"ompi_mpi_real", 0x4c00041c, 0x21a}, real},
    {{"ompi_mpi_dblprec", 0x4c00081f, 0x21c}, real},
    {{"ompi_mpi_real4", 0x4c000427, 0x2d2}, real},
    {{"ompi_mpi_real8", 0x4c000829, 0x2da}, real},
    {{"ompi_mpi_c_float_complex", 0x4c000840, 0x212}, complex},
    {{"ompi_mpi_c_double_complex", 0x4c001041, 0x216}, complex},
    {{"ompi_mpi_cxx_cplex", 0x4c000834, 0x213}, complex},
    {{"ompi_mpi_cxx_dblcplex", 0x4c001035, 0x217}, complex},
    {{"ompi_mpi_cplex", 0x4c00081e, 0x21b}, complex},
    {{"ompi_mpi_dblcplex", 0x4c001022, 0x21d}, complex},
    {{"ompi_mpi_complex8", 0x4c000828, 0x2db}, complex},
    {{"ompi_mpi_complex16", 0x4c00102a, 0x2e3}, complex},
    {{"ompi_mpi_c_bool", 0x4c00013f, 0x238}, boolean, true},
    {{"ompi_mpi_cxx_bool", 0x4c000133, 0x239}, boolean, true},
    {{"ompi_mpi_byte", 0x4c00010d, 0x247}, byte, true},
    {{"ompi_mpi_char", 0x4c000101, 0x243}, text},
    {{"ompi_mpi_packed", 0x4c00010f, 0x207}, text},
});

constexpr unsigned any_of(auto... classes) { return ((1U << static_cast<int>(classes)) | ...); }

struct OperatorEntry {
  Predefined handle;
  tutti_op op;
  unsigned classes;
  bool is_logical = false;
};

constexpr unsigned kOrdered = any_of(c_integer, other_integer, real);
constexpr unsigned kBits = any_of(c_integer, other_integer, byte);
constexpr unsigned kTruths = any_of(c_integer, boolean);

constexpr auto kOperatorEntries = std::to_array<OperatorEntry>({
    {{"ompi_mpi_op_sum", 0x58000003, 0x21}, TUTTI_SUM, kOrdered | any_of(complex)},
    {{"ompi_mpi_op_max", 0x58000001, 0x23}, TUTTI_MAX, kOrdered},
    {{"ompi_mpi_op_min", 0x58000002, 0x22}, TUTTI_MIN, kOrdered},
    {{"ompi_mpi_op_prod", 0x58000004, 0x24}, TUTTI_PROD, kOrdered},
    {{"ompi_mpi_op_band", 0x58000006, 0x28}, TUTTI_AND, kBits},
    {{"ompi_mpi_op_bor", 0x58000008, 0x29}, TUTTI_OR, kBits},
    {{"ompi_mpi_op_bxor", 0x5800000a, 0x2a}, TUTTI_XOR, kBits},
    {{"ompi_mpi_op_land", 0x58000005, 0x30}, TUTTI_AND, kTruths, true},
    {{"ompi_mpi_op_lor", 0x58000007, 0x31}, TUTTI_OR, kTruths, true},
    {{"ompi_mpi_op_lxor", 0x58000009, 0x32}, TUTTI_XOR, kTruths, true},
});

std::optional<tutti_type> number_of(const TypeEntry& entry, Count size) {
  const auto bytes = static_cast<std::size_t>(entry.type_class == complex ? size / 2 : size);
  if (entry.type_class == real || entry.type_class == complex) {
    if (bytes != sizeof(float) && bytes != sizeof(double)) return std::nullopt;
    return bytes == sizeof(float) ? TUTTI_F32 : TUTTI_F64;
  }
  constexpr std::array kSigned{TUTTI_I8, TUTTI_I16, TUTTI_I32, TUTTI_I64};
  constexpr std::array kUnsigned{TUTTI_U8, TUTTI_U16, TUTTI_U32, TUTTI_U64};
  if (!std::has_single_bit(bytes) || bytes > sizeof(std::int64_t)) return std::nullopt;
  return (entry.is_unsigned ? kUnsigned : kSigned)[std::countr_zero(bytes)];
}

}  // namespace

PredefinedHandles::PredefinedHandles() {
  for (std::size_t index = 0; const OperatorEntry& entry : kOperatorEntries)
    operators_.at(index++) = {library->resolve(entry.handle), entry.op, entry.is_logical, entry.classes};
  for (const TypeEntry& entry : kTypeEntries) {
    const Handle handle = library->resolve(entry.handle);
    const Count size = library->size_of(entry.handle);
    const std::optional<tutti_type> number = number_of(entry, size);
    if (!number) continue;
    std::size_t slot = handle.hash(kTypeBits);
    while (types_[slot].size != 0) slot = (slot + 1) % types_.size();
    types_[slot] = {handle, static_cast<std::uint8_t>(size), entry.type_class, *number};
  }
}

}  // namespace tutti::mpi
