#include "compiler/options.hpp"

#include <fmt/core.h>

#include <array>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <regex>

namespace tutti::compiler {
namespace {

using Goal = Options::Goal;

// These concern only a GPU. Most of nvcc's have a form with one dash and one with two.
constexpr const char* kDroppedWithValue =
    "--?(arch|code|gencode|rdc|maxrregcount|cudart|cudadevrt|keep-dir|diag-(suppress|error|warn)|ftz|fmad|"
    "prec-div|"
    "prec-sqrt|dopt|split-compile|static-global-template-stub)|"
    "--(gpu-architecture|gpu-code|generate-code|relocatable-device-code|ptxas-options|nvlink-options|threads|"
    "offload-arch|amdgpu-target|Werror|machine|compress-mode)|"
    "-X(cicc|ptxas|cudafe|fatbin|nvlink|arch_device)|-t|-m|-mllvm";
constexpr const char* kDropped =
    "--?(expt-.*|extended-lambda|use_fast_math|lineinfo|generate-line-info|keep|save-temps|dlto|restrict|"
    "link|"
    "Wno-deprecated-gpu-targets|forward-unknown-.*|allow-unsupported-compiler|res-usage|resource-usage|"
    "src-in-ptx|source-in-ptx|extra-device-vectorization|display-error-number|use-local-env)|"
    "--((no-)?offload|cuda|rocm|hip)-.*|--(rtlib|unwindlib)=.*|-f(no-)?(gpu|hip)-.*|-t[0-9]+|"
    "-m(64|unsafe-fp-atomics|code-object-version=.*|cumode|(no-)?wavefrontsize64)|"
    "--m64|--Wno-.*|-Werror=(all-warnings|cross-execution-space-call)";

struct GoalOption {
  const char* names;
  Goal goal;
  const char* step = "-c";
};

constexpr std::array<GoalOption, 11> kGoalOptions{{
    {"-h|--help", Goal::help},
    {"-V|--version", Goal::version},
    {"-c|--compile|-dc|--device-c|-dw|--device-w", Goal::object},
    {"-S", Goal::object, "-S"},
    {"-fsyntax-only", Goal::object, "-fsyntax-only"},
    {"--?cuda", Goal::rewritten},
    {"-E|--preprocess", Goal::preprocessed, "-E"},
    {"-M|--generate-dependencies", Goal::preprocessed, "-M"},
    {"-MM", Goal::preprocessed, "-MM"},
    {"-dlink|--device-link", Goal::device_link},
    {"--?lib", Goal::archive},
}};

// Options are short, and the library's matcher would overflow its stack on a very long word.
bool matches(const std::string& word, const char* pattern) {
  static std::map<const char*, std::regex> compiled;
  const std::string shortened =
      word.size() > 256 ? word.substr(0, 128) + word.substr(word.size() - 128) : word;
  return std::regex_match(shortened, compiled.try_emplace(pattern, pattern).first->second);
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
  bool is(const char* names) const { return matches(word_, names); }
  bool next_is(const char* pattern) const { return !rest_.empty() && matches(rest_.front(), pattern); }

  // Takes `-name value` and `-name=value`, and also `-Ivalue` for the name that is `short_name`.
  bool has_value(const char* names, std::string_view short_name = {}) {
    const std::size_t equals = word_.find('=');
    const std::string name = word_.substr(0, equals);
    if ((name == short_name && !name.empty()) || matches(name, names))
      value_ = equals == std::string::npos ? take() : word_.substr(equals + 1);
    else if (!short_name.empty() && word_.starts_with(short_name))
      value_ = word_.substr(short_name.size());
    else
      return false;
    return true;
  }

  bool read_goal() {
    if (is("--?(ptx|cubin|fatbin|optix-ir|genco)"))
      throw std::runtime_error(
          fmt::format("{} asks for code for a GPU, and Tutti makes code only for the CPU", word_));
    for (const GoalOption& option : kGoalOptions) {
      if (!is(option.names)) continue;
      if (option.goal >= options_.goal)
        std::tie(options_.goal, options_.step) = std::pair(option.goal, option.step);
      return true;
    }
    options_.runs |= is("--?run");
    options_.is_verbose |= is("-v|--verbose");
    return is("--?run|-v|--verbose");
  }

  bool read_device_option() {
    if (is("-G|--device-debug")) {
      options_.for_preprocessor.emplace_back("-D__CUDACC_DEBUG__");
      options_.for_all.emplace_back("-g");
    } else if (has_value("--?default-stream|-fgpu-default-stream")) {
      if (value_ == "per-thread")
        std::fputs(
            "warning: stream 0 stays the shared default stream here; name the per-thread stream instead\n",
            stderr);
    } else if (is("-Werror") && next_is("[a-z]+(-[a-z]+)+(,.*)?|reorder")) {
      take();
    } else {
      return has_value(kDroppedWithValue) || is(kDropped);
    }
    return true;
  }

  bool read_indirect() {
    if (has_value("-Xcompiler|--compiler-options|-Xarch_host")) {
      // Its commas belong to the linker's own list.
      Words items = items_of(value_, value_.starts_with("-Wl,") ? " " : ", ");
      std::erase(items, "-v");
      put_back(items);
    } else if (has_value("--options-file|-optf", "@")) {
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
    const auto add = [](Words& words, const Words& more) {
      words.insert(words.end(), more.begin(), more.end());
    };
    Words& words = options_.for_preprocessor;
    if (has_value("--include-path", "-I")) {
      for (const std::string& folder :
           std::filesystem::exists(value_) ? Words{value_} : items_of(value_, ","))
        words.push_back("-I" + folder);
    } else if (has_value("--define-macro", "-D")) {
      add(words, {"-D", value_});
    } else if (has_value("--undefine-macro", "-U")) {
      add(words, {"-U", value_});
    } else if (has_value("--system-include", "-isystem")) {
      add(words, {"-isystem", value_});
    } else if (has_value("-include|--pre-include")) {
      add(words, {"-include", value_});
    } else if (is("-iquote|-idirafter|-imacros")) {
      add(words, {word_, take()});
    } else if (is("-M[FTQ]|--dependency-output")) {
      add(options_.for_dependencies, {word_[1] == 'M' ? word_ : "-MF", take()});
    } else if (is("-M(D|MD|P|G)|--generate-dependencies-with-compile")) {
      add(options_.for_dependencies, {word_[1] == 'M' ? word_ : "-MD"});
    } else {
      return false;
    }
    return true;
  }

  bool read_linker_option() {
    if (has_value("--library-path", "-L")) {
      options_.library_folders.push_back(value_);
    } else if (has_value("--library", "-l")) {
      for (const std::string& name : items_of(value_, ",")) add_library(name);
    } else if (has_value("-Xlinker|--linker-options")) {
      for (const std::string& item : items_of(value_, ", ")) options_.inputs.push_back({"-Wl," + item});
    } else if (is("-Wl,.*|-rdynamic|-static-lib.*|--?shared")) {
      options_.inputs.push_back({word_});
    } else {
      return false;
    }
    return true;
  }

  // Makefiles name libraries that their programs never call. One that does is refused by its header.
  void add_library(const std::string& name) {
    if (matches(name, "nvidia-ml|nvrtc|(cu|hip|roc)(blas|blasLt|rand|fft|sparse|solver|dnn)(_static)?"))
      return;
    options_.libraries.push_back(options_.inputs.emplace_back(Input{"-l" + name}).word);
  }

  void read_other() {
    if (has_value("-ccbin|--compiler-bindir")) {
      options_.host_compiler = std::filesystem::is_directory(value_) ? value_ + "/g++" : value_;
    } else if (has_value("-odir|--output-directory")) {
      options_.output_folder = value_;
    } else if (has_value("--output-file", "-o")) {
      options_.output = value_;
    } else if (has_value("--x", "-x")) {
      language_ = matches(value_, "cu|cuda|hip") ? "gpu" : value_ == "none" ? "" : value_;
    } else if (has_value("--?ftemplate-depth")) {
      options_.for_all.push_back("-ftemplate-depth=" + value_);
    } else if (has_value("--?std")) {
      options_.for_all.push_back("-std=" + value_);
    } else if (has_value(next_is("[0-9]") ? "-O|--optimize" : "--optimize")) {
      options_.for_all.push_back("-O" + value_);
    } else if (is("-.+")) {
      options_.for_all.push_back(is("--debug") ? "-g" : is("--disable-warnings") ? "-w" : word_);
    } else {
      options_.inputs.push_back({word_, !is(R"(.*\.(o|obj|a|so|so\.[0-9.]+))"), language_});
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
