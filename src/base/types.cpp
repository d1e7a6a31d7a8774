#include "base/types.hpp"

namespace tutti::core {
namespace {

// Every process can print these. Ranks send their places in the list, so a new name goes at its end.
constexpr auto kCommonTypeNames = std::to_array<std::string_view>({
    // clang-format off
    "bool", "complex32", "bcomplex32", "complex64", "complex128", "complex256", "float128",
    "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e4m3b11fnuz", "float8_e4m3", "float8_e3m4",
    "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn", "float4_e2m1fn_x2", "hifloat8",
    "int1", "int2", "int3", "int4", "int5", "int6", "int7",
    "uint1", "uint2", "uint3", "uint4", "uint5", "uint6", "uint7",
    "bits1x8", "bits2x4", "bits4x2", "bits8", "bits16",
    ">i2", ">i4", ">i8", ">u2", ">u4", ">u8", ">f2", ">f4", ">f8", ">c8", ">c16",
    "datetime64[Y]", "datetime64[M]", "datetime64[W]", "datetime64[D]", "datetime64[h]", "datetime64[m]",
    "datetime64[s]", "datetime64[ms]", "datetime64[us]", "datetime64[ns]",
    "timedelta64[Y]", "timedelta64[M]", "timedelta64[W]", "timedelta64[D]", "timedelta64[h]", "timedelta64[m]",
    "timedelta64[s]", "timedelta64[ms]", "timedelta64[us]", "timedelta64[ns]",
    // clang-format on
});

constexpr std::size_t kNameCodes = kNamedType >> kBaseTypeBits;

// Other names are hashed to the codes that the list leaves.
std::size_t code_of_name(std::string_view name) {
  if (const auto* const found = std::ranges::find(kCommonTypeNames, name); found != kCommonTypeNames.end())
    return found - kCommonTypeNames.begin();
  std::uint64_t hash = name.size();
  for (const char letter : name) hash = mix(hash, static_cast<unsigned char>(letter));
  return kCommonTypeNames.size() + hash % (kNameCodes - kCommonTypeNames.size());
}

}  // namespace

tutti_type named_type(std::string_view name, tutti_type base) {
  if (static_cast<unsigned>(base) >= kTypes.size())
    fail(TUTTI_INVALID_ARGUMENT, "the base type is {}; use a tutti_type constant", static_cast<int>(base));
  if (name.empty()) fail(TUTTI_INVALID_ARGUMENT, "the name of the type is empty");
  return static_cast<tutti_type>(kNamedType | code_of_name(name) << kBaseTypeBits | base);
}

std::string_view common_name_of(tutti_type type) {
  const std::size_t code = (type >> kBaseTypeBits) % kNameCodes;
  return is_known(type) && type != base_of(type) && code < kCommonTypeNames.size() ? kCommonTypeNames[code]
                                                                                   : "";
}

std::string type_name(tutti_type type) {
  if (!is_known(type)) return "an unknown type";
  const std::string_view base = kTypes[base_of(type)].name;
  if (type == base_of(type)) return std::string(base);
  if (const std::string_view name = common_name_of(type); !name.empty())
    return fmt::format("{} as {}", name, base);
  return fmt::format("named type {} as {}", (type >> kBaseTypeBits) % kNameCodes, base);
}

Operator operator_of(tutti_op constant, tutti_type type) {
  if (!is_constant(constant))
    fail(TUTTI_INVALID_ARGUMENT, "operator {} is no constant that applies to {}", static_cast<int>(constant),
         type_name(type));
  if (constant == TUTTI_WRAPPING_AVG)
    return kTypes[base_of(type)].integer ? Operator::wrapping_avg : Operator::avg;
  const auto op = static_cast<Operator>(constant);
  if (!applies_to(op, base_of(type)))
    fail(TUTTI_INVALID_ARGUMENT, "the operator {} needs an integer type, not {}", name_of(op),
         type_name(type));
  return op;
}

}  // namespace tutti::core
