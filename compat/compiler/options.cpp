#include "compiler/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>
#include <regex>

namespace tutti::compiler {
namespace {

using Names = std::initializer_list<std::string_view>;
using Goal = Options::Goal;

bool matches(const std::string& word, const char* pattern) {
  return std::regex_match(word, std::regex(pattern));
}

// Its items may be quoted, and FindCUDA gives an empty one.
Words items_of(const std::string& list, const char* separators) {
  Words items(1);
  bool is_quoted = false;
  for (std::size_t at = 0; at < list.size(); ++at) {
    if (list[at] == '"')
      is_quoted = !is_quoted;
    else if (!is_quoted && std::string_view(separators).find(list[at]) != std::string_view::npos)
      items.emplace_back();
    else
      items.back() += list[list[at] == '\\' && at + 1 < list.size() ? ++at : at];
  }
  std::erase(items, "");
  return items;
}

class Parser {
 public:
  explicit Parser(const Words& words) : rest_(words.begin(), words.end()) {}

  Options parse() {
    while (!rest_.empty()) {
      word_ = take();
      if (!read_goal() && !read_device_option() && !read_indirect() && !read_preprocessor_option() &&
          !read_linker_option())
        read_other();
    }
    return std::move(options_);
  }

 private:
  std::string take() {
    if (rest_.empty()) throw std::runtime_error(fmt::format("{} needs a value", word_));
    std::string next = std::move(rest_.front());
    rest_.pop_front();
    return next;
  }

  void put_back(const Words& words) { rest_.insert(rest_.begin(), words.begin(), words.end()); }
  bool is(Names names) const { return std::ranges::find(names, word_) != names.end(); }

  // Takes `-name value` and `-name=value`, and `-Xvalue` for the names of one capital or of -l, -o and -x.
  bool has_value(Names names) {
    for (const std::string_view name : names) {
      if (!word_.starts_with(name)) continue;
      const std::string rest = word_.substr(name.size());
      if (!rest.empty() && rest[0] != '=' && (name.size() != 2 || name == "-t") && name != "-isystem")
        continue;
      value_ = rest.empty() ? take() : rest.substr(rest[0] == '=' ? 1 : 0);
      return true;
    }
    return false;
  }

  bool read_goal() {
    const auto choose = [&](Goal goal, const char* step = "-c") {
      if (goal < options_.goal) return;
      options_.goal = goal;
      options_.step = step;
    };
    if (is({"--help", "-h"}))
      choose(Goal::help);
    else if (is({"--version", "-V"}))
      choose(Goal::version);
    else if (is({"-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"}))
      choose(Goal::object);
    else if (is({"-S", "-fsyntax-only"}))
      choose(Goal::object, word_.c_str());
    else if (is({"-E", "--preprocess"}))
      choose(Goal::preprocessed, "-E");
    else if (is({"-M", "--generate-dependencies"}))
      choose(Goal::preprocessed, "-M");
    else if (is({"-MM"}))
      choose(Goal::preprocessed, "-MM");
    else if (is({"-dlink", "--device-link"}))
      choose(Goal::device_link);
    else if (is({"-lib", "--lib"}))
      choose(Goal::archive);
    else if (is({"-run", "--run"}))
      options_.runs = true;
    else if (is({"-v", "--verbose"}))
      options_.is_verbose = true;
    else if (matches(word_, "--?(ptx|cubin|fatbin|optix-ir|genco)"))
      throw std::runtime_error(
          fmt::format("{} asks for code for a GPU, and Tutti makes code only for the CPU", word_));
    else
      return false;
    return true;
  }

  bool read_device_option() {
    if (is({"-G", "--device-debug"})) {
      options_.for_preprocessor.emplace_back("-D__CUDACC_DEBUG__");
      options_.for_all.emplace_back("-g");
      return true;
    }
    if (has_value({"-default-stream", "--default-stream", "-fgpu-default-stream"})) {
      if (value_ == "per-thread")
        fmt::print(
            stderr,
            "warning: stream 0 stays the shared default stream here; name the per-thread stream instead\n");
      return true;
    }
    if (word_ == "-Werror" && !rest_.empty() && matches(rest_.front(), "[a-z]+(-[a-z]+)+(,.*)?|reorder"))
      return take(), true;
    return has_value({"-arch",
                      "--gpu-architecture",
                      "-code",
                      "--gpu-code",
                      "-gencode",
                      "--generate-code",
                      "-rdc",
                      "--relocatable-device-code",
                      "-maxrregcount",
                      "--maxrregcount",
                      "-Xptxas",
                      "--ptxas-options",
                      "-Xcudafe",
                      "-Xfatbin",
                      "-Xnvlink",
                      "--nvlink-options",
                      "-Xarch_device",
                      "-cudart",
                      "--cudart",
                      "-cudadevrt",
                      "--cudadevrt",
                      "--threads",
                      "-t",
                      "--offload-arch",
                      "--amdgpu-target",
                      "-mllvm",
                      "--keep-dir",
                      "-keep-dir",
                      "--diag-suppress",
                      "-diag-suppress",
                      "--Werror",
                      "-ftz",
                      "--ftz",
                      "-fmad",
                      "--fmad",
                      "-prec-div",
                      "--prec-div",
                      "-prec-sqrt",
                      "--prec-sqrt",
                      "-dopt",
                      "--dopt",
                      "--split-compile",
                      "--machine",
                      "--compress-mode",
                      "-static-global-template-stub",
                      "--static-global-template-stub"}) ||
           matches(word_,
                   "--(no-)?offload-.*|--cuda-.*|--rocm-.*|--hip-.*|-f(no-)?(gpu|hip)-.*|-munsafe-fp-atomics|"
                   "-t[0-9]+|"
                   "-mcode-object-version=.*|-mcumode|-m(no-)?wavefrontsize64|--(rtlib|unwindlib)=.*|"
                   "-Werror=(all-warnings|cross-execution-space-call)|-m64|"
                   "--?(expt-.*|extended-lambda|use_fast_math|lineinfo|generate-line-info|keep|save-temps|"
                   "dlto|restrict|"
                   "Wno-deprecated-gpu-targets|forward-unknown-.*|allow-unsupported-compiler|res-usage|"
                   "resource-usage|"
                   "src-in-ptx|source-in-ptx|extra-device-vectorization|display-error-number|use-local-env|"
                   "link)");
  }

  bool read_indirect() {
    if (has_value({"-Xcompiler", "--compiler-options", "-Xarch_host"})) {
      // Its commas belong to the linker's own list.
      Words items = items_of(value_, value_.starts_with("-Wl,") ? " " : ", ");
      std::erase(items, "-v");
      put_back(items);
    } else if (has_value({"--options-file", "-optf"}) ||
               (word_.starts_with('@') && !(value_ = word_.substr(1)).empty())) {
      std::ifstream file(value_);
      if (!file) throw std::runtime_error(fmt::format("cannot read the options file {}", value_));
      if (++files_read_ > 1000)
        throw std::runtime_error(fmt::format("the options file {} names itself", value_));
      std::string text(std::istreambuf_iterator<char>(file), {});
      if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
      put_back(items_of(text, " \t\r\n"));
    } else {
      return false;
    }
    return true;
  }

  bool read_preprocessor_option() {
    const auto add = [&](Words& words, const char* name) { words.insert(words.end(), {name, value_}); };
    if (has_value({"-I", "--include-path"})) {
      for (const std::string& folder :
           std::filesystem::exists(value_) ? Words{value_} : items_of(value_, ","))
        options_.for_preprocessor.push_back("-I" + folder);
    } else if (has_value({"-D", "--define-macro"}))
      add(options_.for_preprocessor, "-D");
    else if (has_value({"-U", "--undefine-macro"}))
      add(options_.for_preprocessor, "-U");
    else if (has_value({"-isystem", "--system-include"}))
      add(options_.for_preprocessor, "-isystem");
    else if (has_value({"-include", "--pre-include"}))
      add(options_.for_preprocessor, "-include");
    else if (is({"-iquote", "-idirafter", "-imacros"}))
      options_.for_preprocessor.insert(options_.for_preprocessor.end(), {word_, take()});
    else if (is({"-MF", "-MT", "-MQ"}))
      options_.for_dependencies.insert(options_.for_dependencies.end(), {word_, take()});
    else if (has_value({"--dependency-output"}))
      add(options_.for_dependencies, "-MF");
    else if (is({"--generate-dependencies-with-compile"}))
      options_.for_dependencies.emplace_back("-MD");
    else if (is({"-MD", "-MMD", "-MP", "-MG"}))
      options_.for_dependencies.push_back(word_);
    else
      return false;
    return true;
  }

  bool read_linker_option() {
    if (has_value({"-L", "--library-path"})) {
      options_.library_folders.push_back(value_);
    } else if (has_value({"-l", "--library"})) {
      for (const std::string& name : items_of(value_, ",")) add_library(name);
    } else if (has_value({"-Xlinker", "--linker-options"})) {
      for (const std::string& item : items_of(value_, ", ")) options_.inputs.push_back({"-Wl," + item});
    } else if (word_.starts_with("-Wl,") || is({"-rdynamic", "-static-libstdc++", "-static-libgcc"})) {
      options_.inputs.push_back({word_});
    } else if (is({"-shared", "--shared"})) {
      options_.inputs.push_back({"-shared"});
    } else {
      return false;
    }
    return true;
  }

  // Makefiles name libraries that their programs never call. One that does is refused by its header.
  void add_library(const std::string& name) {
    if (matches(name, "nvidia-ml|nvrtc|(cu|hip|roc)(blas|blasLt|rand|fft|sparse|solver|dnn)(_static)?"))
      return;
    options_.inputs.push_back({"-l" + name});
    options_.libraries.push_back(options_.inputs.back().word);
  }

  void read_other() {
    if (has_value({"-ccbin", "--compiler-bindir"})) {
      options_.host_compiler = std::filesystem::is_directory(value_) ? value_ + "/g++" : value_;
    } else if (has_value({"-odir", "--output-directory"})) {
      options_.output_folder = value_;
    } else if (has_value({"-o", "--output-file"})) {
      options_.output = value_;
    } else if (has_value({"-x", "--x"})) {
      language_ = matches(value_, "cu|cuda|hip") ? "gpu" : value_ == "none" ? "" : value_;
    } else if (has_value({"-std", "--std"})) {
      options_.for_all.push_back("-std=" + value_);
    } else if (has_value({"--optimize"}) ||
               (word_ == "-O" && !rest_.empty() && matches(rest_.front(), "[0-9]") && has_value({"-O"}))) {
      options_.for_all.push_back("-O" + value_);
    } else if (word_.starts_with('-') && word_ != "-") {
      options_.for_all.push_back(word_ == "--debug" ? "-g" : word_ == "--disable-warnings" ? "-w" : word_);
    } else {
      const bool is_built = matches(word_, R"(.*\.(o|obj|a|so|so\.[0-9.]+))");
      options_.inputs.push_back({word_, !is_built, language_});
    }
  }

  Options options_;
  std::deque<std::string> rest_;
  std::string word_;
  std::string value_;
  std::string language_;
  int files_read_ = 0;
};

}  // namespace

Options parse_options(const Words& words) { return Parser(words).parse(); }

}  // namespace tutti::compiler
