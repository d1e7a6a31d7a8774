#include "cli/mpi/mpi.hpp"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "cli/common/exit_status.hpp"
#include "cli/common/installation.hpp"
#include "cli/run/processes.hpp"

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;

// As execvp would find it, or empty.
fs::path path_of_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string_view folder : core::split(core::environment("PATH"), ':')) {
    fs::path path = fs::path(folder) / name;
    std::error_code ignored;
    if (access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path, ignored)) return path;
  }
  return {};
}

template <class Record>
bool read_at(std::ifstream& file, std::size_t offset, Record& record) {
  return static_cast<bool>(
      file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&record), sizeof record));
}

// Whether a dynamic loader never sees it. The loader itself has none either, but it has a name as a library.
bool is_linked_statically(const fs::path& program) {
  std::ifstream file(program, std::ios::binary);
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_ident[EI_CLASS] != ELFCLASS64 || program.filename().string().starts_with("ld-"))
    return false;
  Elf64_Phdr segment{};
  for (std::size_t index = 0; index < header.e_phnum; ++index)
    if (!read_at(file, header.e_phoff + index * header.e_phentsize, segment) || segment.p_type == PT_INTERP)
      return false;
  return true;
}

// It would run without Tutti, and without a word.
void refuse_if_beyond_preloading(const std::string& name) {
  const fs::path program = path_of_program(name);
  struct stat file {};
  if (stat(program.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return;
  if (((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
      ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()))
    core::fail(TUTTI_UNSUPPORTED,
               "'{}' changes its user or group, so nothing can be preloaded; run a copy without that bit",
               name);
  if (is_linked_statically(program))
    core::fail(TUTTI_UNSUPPORTED,
               "'{}' is linked statically, so nothing can be preloaded; link it with a shared MPI library, "
               "or, if it only "
               "starts the program, put `tutti mpi --` after it",
               name);
}

}  // namespace

int run_mpi(const MpiOptions& options) {
  const fs::path library = library_folder() / "libtutti_mpi.so";
  if (!fs::exists(library))
    core::fail(TUTTI_UNSUPPORTED, "{} is missing; build Tutti with TUTTI_WITH_MPI=ON", library.string());
  if (options.prints_library) {
    fmt::print("{}\n", library.string());
    return kSuccess;
  }
  if (options.command.empty())
    core::fail(TUTTI_INVALID_ARGUMENT, "name a program, as in: mpirun -n 2 tutti mpi -- ./solver");
  if (library.string().find_first_of(":;") != std::string::npos)
    core::fail(TUTTI_UNSUPPORTED,
               "the loader cannot preload {}; move Tutti to a path without a colon or a semicolon",
               library.string());
  refuse_if_beyond_preloading(options.command.front());

  std::map<std::string, std::string> variables;
  // LD_PRELOAD is split at spaces, but the loader's path is not.
  const bool has_space = library.string().find(' ') != std::string::npos;
  if (has_space) variables["LD_LIBRARY_PATH"] = appended_to("LD_LIBRARY_PATH", library.parent_path());
  variables["LD_PRELOAD"] = appended_to("LD_PRELOAD", has_space ? library.filename() : library);
  // AddressSanitizer wants to be first lest its functions be replaced, and the library replaces only MPI's.
  variables["ASAN_OPTIONS"] = prepended_to("ASAN_OPTIONS", "verify_asan_link_order=0");
  if (options.summary || options.summary_as_json)
    variables["TUTTI_MPI_SUMMARY"] = options.summary_as_json ? "json" : "1";
  become(options.command, variables);
}

}  // namespace tutti::cli
