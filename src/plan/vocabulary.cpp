#include "plan/vocabulary.hpp"

#include "base/text.hpp"
#include "plan/signature.hpp"

namespace tutti::core {
namespace {

constexpr Vocabulary kOwnWords{
    .routine = [](Routine routine) { return info_of(routine).name; },
    .type = type_name,
    .op = [](Operator op, tutti_type) { return std::string(name_of(op)); },
    .lanes = [](tutti_type) { return std::size_t{1}; },
    .count = "count ",
    .total = "counts with total ",
    .sending_root = "root ",
    .receiving_root = "root ",
    .from = "from ",
    .to = "to ",
    .tag = "tag ",
    .any_source = "any",
    .per_rank = "",
    .communicator = "communicator",
    .title = "communicator",
    .chosen_timeout = "the timeout that was set",
    .way_out_of_deadlock = "put them in a group",
};

// Indexed by tutti_type and by Operator.
constexpr auto kTorchTypes = std::to_array<std::string_view>(
    {"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "bfloat16",
     "float32", "float64", "float8_e4m3fn", "float8_e5m2"});
constexpr auto kTorchOperators = std::to_array<std::string_view>(
    {"SUM", "PRODUCT", "MIN", "MAX", "AVG", "BAND", "BOR", "BXOR", "PREMUL_SUM", "AVG"});
static_assert(kTorchTypes.size() == kTypes.size() && kTorchOperators.size() == kOperatorNames.size());

// The bytes of the named types that are longer than their base.
constexpr auto kWideTorchTypes = std::to_array<Word<std::size_t>>(
    {{"complex32", 4}, {"bcomplex32", 4}, {"complex64", 8}, {"complex128", 16}, {"bits16", 2}});

// Lists of tensors take the uneven forms.
std::string_view torch_routine(Routine routine) {
  if (routine == Routine::all_gather) return "all_gather_single";
  if (routine == Routine::reduce_scatter) return "reduce_scatter_single";
  const RoutineInfo& info = info_of(routine);
  return info.counts == Counts::even ? info.name : meaning_of(info.collective).name;
}

std::string torch_type(tutti_type type) {
  const std::string_view name =
      static_cast<unsigned>(type) < kTypes.size() ? kTorchTypes[type] : common_name_of(type);
  return name.empty() ? type_name(type) : fmt::format("dtype=torch.{}", name);
}

// On bool, each pair is one operator.
std::string torch_operator(Operator op, tutti_type type) {
  if (common_name_of(type) == "bool" && op == Operator::bit_or) return "op=ReduceOp.SUM or BOR";
  if (common_name_of(type) == "bool" && op == Operator::bit_and) return "op=ReduceOp.PRODUCT or BAND";
  return fmt::format("op=ReduceOp.{}", kTorchOperators[static_cast<std::size_t>(op)]);
}

std::size_t torch_lanes(tutti_type type) {
  const auto bytes = look_up(kWideTorchTypes, common_name_of(type));
  return bytes ? std::max<std::size_t>(*bytes / element_size(type), 1) : 1;
}

constexpr Vocabulary kTorchWords{
    .routine = torch_routine,
    .type = torch_type,
    .op = torch_operator,
    .lanes = torch_lanes,
    .count = "numel=",
    .total = "sizes with total numel=",
    .sending_root = "src=",
    .receiving_root = "dst=",
    .from = "src=",
    .to = "dst=",
    .tag = "tag=",
    .any_source = "None",
    .per_rank = " per rank",
    .communicator = "process group",
    .title = "group",
    .chosen_timeout = "see the `timeout` of this call or of its group",
    .way_out_of_deadlock = "start them all with async_op=True, isend or irecv before waiting for any",
};

}  // namespace

const Vocabulary& Vocabulary::of(tutti_words words) {
  return words == TUTTI_WORDS_TORCH ? kTorchWords : kOwnWords;
}

}  // namespace tutti::core
