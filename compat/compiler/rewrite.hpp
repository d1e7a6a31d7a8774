// Turns preprocessed CUDA or HIP into C++ that calls what tutti_compat/kernel declares.
#pragma once

#include <functional>
#include <span>

#include "compiler/syntax.hpp"

namespace tutti::compiler {

// The second argument gives the same file as a GPU's compiler would preprocess it, or nothing. If there are
// two results, the first takes more of the GPU's branches, and the second serves if that does not compile.
std::vector<std::string> rewrite(std::string preprocessed,
                                 const std::function<std::optional<std::string>()>& for_gpu);

// Its steps.
enum class Branches : std::uint8_t { where_possible, where_needed };
std::string with_gpu_branches(const Source& for_host, const Source& for_gpu, Branches branches);
bool has_refused_ptx(const Source& source, Span code);
void rewrite_launches(Source& source);
void rewrite_kernel(Source& source, const Declaration& kernel, std::string_view attribute);
void rewrite_variables(Source& source, std::span<const Declaration> declarations);
void rewrite_ptx(Source& source, const Declaration& function);
void rewrite_volatile_uses(Source& source, std::span<const Declaration> declarations);

}  // namespace tutti::compiler
