// A source with device code is preprocessed, rewritten and then compiled, so headers and macros are covered.
#pragma once

#include "compiler/vendor.hpp"

namespace tutti::compiler {

// `root` is the folder of the drop-in layer.
void build(const Options& options, const Vendor& vendor, const std::filesystem::path& root);

}  // namespace tutti::compiler
