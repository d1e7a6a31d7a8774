#include "compiler/build.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "compiler/mpi.hpp"
#include "compiler/process.hpp"
#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

namespace fs = std::filesystem;
using Goal = Options::Goal;

Words joined(std::initializer_list<Words> lists) {
  Words all;
  for (const Words& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

bool has_any(const Words& words, std::initializer_list<std::string_view> wanted) {
  return std::ranges::find_first_of(words, wanted) != words.end();
}

void write(const std::string& file, const std::string& text) {
  if (!(std::ofstream(file) << text << std::flush)) throw std::runtime_error("cannot write " + file);
}

class Build {
 public:
  Build(const Options& options, const Vendor& vendor, fs::path root)
      : options_(options), vendor_(vendor), root_(std::move(root)) {
    std::ranges::copy_if(options.inputs, std::back_inserter(sources_), &Input::is_source);
    if (options.inputs.empty()) throw std::runtime_error("there are no input files; see --help");
    for (const Input& source : sources_)
      if (source.word != "-" && !fs::exists(source.word))
        throw std::runtime_error(fmt::format("there is no file {}", source.word));
    if (const auto folder = sources_.empty() ? std::nullopt : mpi_headers(options))
      mpi_ = {"-idirafter", *folder};
  }

  void run_all() {
    const std::string& output = options_.output;
    if (options_.goal >= Goal::object && sources_.size() > 1 && !output.empty())
      throw std::runtime_error("-o names one file, but there are several sources to compile");
    switch (options_.goal) {
      case Goal::preprocessed:
        for (const Input& source : sources_)
          run_tool(joined({reading(source),
                           options_.for_dependencies,
                           {options_.step},
                           output.empty() ? Words{} : Words{"-o", output}}));
        break;
      case Goal::object:
      case Goal::rewritten:
        for (const Input& source : sources_) compile(source, output.empty() ? object_for(source) : output);
        break;
      // The objects themselves are linked too, so this one must add nothing.
      case Goal::device_link:
        run_tool({options_.host_compiler, "-c", "-x", "c++", "/dev/null", "-o",
                  output.empty() ? "a_dlink.o" : output});
        break;
      case Goal::archive: archive(output.empty() ? "a.a" : output); break;
      default: link(output.empty() ? "a.out" : output);
    }
  }

 private:
  void run_tool(const Words& command) const {
    if (options_.is_verbose) fmt::print(stderr, "{}\n", fmt::join(command, " "));
    run(command);
  }

  static bool is_gpu_source(const Input& source) {
    return source.language.empty() ? source.word.ends_with(".cu") || source.word.ends_with(".hip")
                                   : source.language == "gpu";
  }

  bool may_hold_device_code(const Input& source) const {
    const Words extension{fs::path(source.word).extension()};
    return is_gpu_source(source) || (vendor_.takes_all_sources && source.language.empty() &&
                                     has_any(extension, {".cpp", ".cc", ".cxx"}));
  }

  std::string object_for(const Input& source) const {
    const char* const extension = options_.goal == Goal::rewritten ? ".cu.cpp.ii"
                                  : options_.step == "-S"          ? ".s"
                                                                   : ".o";
    return options_.output_folder / fs::path(source.word).filename().replace_extension(extension);
  }

  // Our headers come first, in case the program names the folders of a real toolkit.
  Words reading(const Input& source) const {
    const bool has_device_code = may_hold_device_code(source);
    const std::string language = has_device_code ? "c++" : source.language.empty() ? "none" : source.language;
    return joined({{options_.host_compiler, "-pthread", "-I" + (root_ / "include").string(), "-DTUTTI_COMPAT",
                    "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"},
                   vendor_.definitions,
                   has_device_code ? vendor_.device_definitions : Words{},
                   is_gpu_source(source) ? Words{"-include", vendor_.runtime_header} : Words{},
                   options_.for_all,
                   options_.for_preprocessor,
                   mpi_,
                   {"-x", language, source.word}});
  }

  // The preprocessor would name both after its own output.
  Words dependencies_of(const std::string& object) const {
    Words words = options_.for_dependencies;
    if (!has_any(words, {"-MD", "-MMD"})) return {};
    if (!has_any(words, {"-MF"}))
      words.insert(words.end(), {"-MF", fs::path(object).replace_extension(".d")});
    if (!has_any(words, {"-MT", "-MQ"})) words.insert(words.end(), {"-MQ", object});
    return words;
  }

  void compile(const Input& source, const std::string& object) {
    const Words making{options_.step, "-o", object};
    const Words dependencies = dependencies_of(options_.goal == Goal::object ? object : object_for(source));
    if (!may_hold_device_code(source)) return run_tool(joined({reading(source), dependencies, making}));

    const std::string between = options_.goal == Goal::rewritten ? object : folder_.new_file(".ii");
    run_tool(joined({reading(source), dependencies, {"-E", "-o", between}}));
    std::ifstream preprocessed(between);
    const Words texts = rewrite({std::istreambuf_iterator<char>(preprocessed), {}}, [&] {
      return output_of(joined({reading(source), {vendor_.gpu_definition, "-E"}}));
    });
    // Device code reads memory through pointers of any type.
    const Words command = joined(
        {{options_.host_compiler, "-pthread", "-fno-strict-aliasing"}, options_.for_all, {between}, making});
    write(between, texts.front());
    if (options_.goal == Goal::rewritten) return;
    if (texts.size() == 1) return run_tool(command);
    if (const auto warnings = output_of(command, Output::errors)) return fmt::print(stderr, "{}", *warnings);
    write(between, texts.back());
    run_tool(command);
    fmt::print(
        stderr,
        "{}: warning: the branches for {} do not compile for the CPU, so device code takes the others where "
        "it has them; to see why, add that option\n",
        source.word, vendor_.gpu_definition);
  }

  Words compiled_inputs() {
    Words words;
    for (const Input& input : options_.inputs) {
      words.push_back(input.is_source ? folder_.new_file(".o") : input.word);
      if (input.is_source) compile(input, words.back());
    }
    return words;
  }

  void archive(const std::string& output) {
    Words objects = compiled_inputs();
    std::erase_if(objects, [](const std::string& word) { return word.starts_with('-'); });
    fs::remove(output);
    run_tool(joined({{"ar", "rcs", output}, objects}));
  }

  void link(const std::string& output) {
    const std::string own = root_ / "lib";
    // Unlike a run path of the newer kind, this one also comes before LD_LIBRARY_PATH.
    Words folders{"-L" + own, "-Wl,--disable-new-dtags", "-Xlinker", "-rpath", "-Xlinker", own};
    for (const fs::path folder : options_.library_folders) {
      folders.push_back("-L" + folder.string());
      if (exists(folder / "libmpi.so"))
        folders.insert(folders.end(), {"-Xlinker", "-rpath", "-Xlinker", canonical(folder)});
    }
    // Libraries may stand before the sources that need them, so they come again. -ccbin may name a C
    // compiler.
    run_tool(joined({{options_.host_compiler, "-pthread", "-o", output},
                     options_.for_all,
                     folders,
                     compiled_inputs(),
                     options_.libraries,
                     {"-l" + vendor_.runtime_library, "-lstdc++", "-lm"}}));
    if (options_.runs) run({fs::absolute(output)});
  }

  const Options& options_;
  const Vendor& vendor_;
  const fs::path root_;
  std::vector<Input> sources_;
  Words mpi_;
  TemporaryFolder folder_;
};

}  // namespace

void build(const Options& options, const Vendor& vendor, const fs::path& root) {
  Build(options, vendor, root).run_all();
}

}  // namespace tutti::compiler
