#include "compiler/mpi.hpp"

#include "compiler/process.hpp"

namespace tutti::compiler {
namespace {

namespace fs = std::filesystem;

std::string first_line(const Words& command) {
  const std::string text = output_of(command).value_or("");
  return text.substr(0, text.find('\n'));
}

fs::path mpi_library(const Options& options) {
  for (const fs::path folder : options.library_folders)
    if (exists(folder / "libmpi.so")) return folder / "libmpi.so";
  return first_line({options.host_compiler, "-print-file-name=libmpi.so"});
}

}  // namespace

std::optional<std::string> mpi_headers(const Options& options) {
  // Distributions choose among their MPIs by a chain of links, and the header lies beside one of them.
  for (fs::path library = mpi_library(options); exists(library);
       library = library.parent_path() / read_symlink(library)) {
    for (const char* headers : {"../include", "../../include"})
      if (const fs::path folder = library.parent_path() / headers; exists(folder / "mpi.h"))
        return canonical(folder);
    if (!is_symlink(library)) break;
  }
  for (const char* package : {"mpi-c", "mpi", "ompi", "mpich"})
    if (std::string folder = first_line({"pkg-config", "--variable=includedir", package}); !folder.empty())
      return folder;
  return std::nullopt;
}

}  // namespace tutti::compiler
