// Inline PTX: single loads, stores, additions, fences and a few more become C++. The rest is refused by name,
// but only if its function is used.
#include <fmt/core.h>

#include <algorithm>
#include <regex>
#include <sstream>

#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

struct Assembly {
  // With spaces only between an instruction and its first operand.
  std::string code;
  std::vector<std::string> operands;
};

Assembly read_assembly(const Source& source, At opening) {
  Assembly found;
  At at = opening + 1;
  for (; source[at].kind == Token::Kind::literal; ++at)
    found.code += source[at].text.substr(1, source[at].text.size() - 2);
  for (; at < source[opening].partner; at = source.after(at))
    if (source.is(at, "(")) found.operands.push_back(source.text_of({at + 1, source[at].partner}));
  found.code = std::regex_replace(found.code, std::regex(R"((\\[nt]|\s)+)"), " ");
  found.code = std::regex_replace(found.code, std::regex(R"(^[ {]+|[ ;}]+$| ?([,;]) ?)"), "$1");
  return found;
}

struct Translation {
  const char* pattern;
  // {0} and on are the pattern's groups: operands where they are numbers, and types where they are such.
  const char* statement;
};

#define TUTTI_SPACE \
  R"((?:\.(?:global|volatile|weak|relaxed|acquire|release|acq_rel|sys|gpu|cta|nc|ca|cg|cs|cv|wb|wt))*)"
#define TUTTI_TYPE R"(\.([usb](?:8|16|32|64)|f32|f64) )"
constexpr std::array<Translation, 13> kTranslations{{
    {"red" TUTTI_SPACE R"(\.add)" TUTTI_TYPE R"(\[%(\d)\],%(\d))",
     "::atomicAdd(ptx::address<{0}>({1}), ptx::value<{0}>({2}))"},
    {"atom" TUTTI_SPACE R"(\.add)" TUTTI_SPACE TUTTI_TYPE R"(%(\d),\[%(\d)\],%(\d))",
     "ptx::move({1}, ::atomicAdd(ptx::address<{0}>({2}), ptx::value<{0}>({3})))"},
    {R"(ld(?=.*\.(?:volatile|relaxed|acquire)))" TUTTI_SPACE TUTTI_TYPE R"(%(\d),\[%(\d)\])",
     "ptx::move({1}, ptx::load(ptx::address<{0}>({2}), true))"},
    {"ld" TUTTI_SPACE TUTTI_TYPE R"(%(\d),\[%(\d)\])",
     "ptx::move({1}, ptx::load(ptx::address<{0}>({2}), false))"},
    {"st" TUTTI_SPACE TUTTI_TYPE R"(\[%(\d)\],%(\d))",
     "ptx::store(ptx::address<{0}>({1}), ptx::value<{0}>({2}))"},
    {R"((?:membar|fence)(?:\.(?:sc|acq_rel|sys|gpu|gl|cta))+)", "::__threadfence()"},
    {R"(mov\.[usb]32 %(\d),%%?laneid)", "ptx::move({0}, ::tutti_compat::lane())"},
    {R"(mov\.[usb]64 %(\d),%%?(?:clock64|globaltimer))", "ptx::move({0}, ::clock64())"},
    {R"((?:bar|barrier)\.sync 0)", "::__syncthreads()"},
    {R"(nanosleep\.u32 %?\d+)", "::tutti_compat::pause()"},
    {"trap", "::__trap()"},
    {R"(griddepcontrol\.\w+)", "static_cast<void>(0)"},
    {R"(prefetch[.\w:]* \[%\d\])", "static_cast<void>(0)"},
}};
#undef TUTTI_SPACE
#undef TUTTI_TYPE

std::string type_named(const std::string& name) {
  if (name[0] == 'f') return name == "f32" ? "float" : "double";
  return fmt::format("::{}int{}_t", name[0] == 's' ? "" : "u", name.substr(1));
}

std::optional<std::string> translate(const std::string& instruction,
                                     const std::vector<std::string>& operands) {
  static const auto patterns = [] {
    std::vector<std::regex> all;
    all.reserve(kTranslations.size());
    for (const Translation& known : kTranslations) all.emplace_back(known.pattern);
    return all;
  }();
  for (std::size_t index = 0; index < patterns.size(); ++index) {
    std::smatch match;
    if (!std::regex_match(instruction, match, patterns[index])) continue;
    std::array<std::string, 4> parts;
    for (std::size_t group = 1; group < match.size(); ++group) {
      const std::string text = match[group];
      if (text.size() == 1 && std::stoul(text) >= operands.size()) return std::nullopt;
      parts.at(group - 1) = text.size() == 1 ? operands[std::stoul(text)] : type_named(text);
    }
    return fmt::format(fmt::runtime(kTranslations.at(index).statement), parts[0], parts[1], parts[2],
                       parts[3]);
  }
  return std::nullopt;
}

std::optional<std::string> translate(const Assembly& assembly) {
  std::string statement = fmt::format("__atomic_signal_fence({})", __ATOMIC_SEQ_CST);
  std::istringstream code(assembly.code);
  for (std::string instruction; std::getline(code, instruction, ';');) {
    const auto next = translate(instruction, assembly.operands);
    if (!next) return std::nullopt;
    statement += ", " + *next;
  }
  return std::regex_replace(statement, std::regex("\\bptx::"), "::tutti_compat::$&");
}

// 0 unless an asm statement starts here.
At opening_of_assembly(const Source& source, At at) {
  const At opening = at + (source.is_word(at + 1) ? 2 : 1);
  return source.is(at, {"asm", "__asm__", "__asm"}) && source.is(opening, "(") ? opening : 0;
}

}  // namespace

bool has_refused_ptx(const Source& source, Span code) {
  for (At at = code.first; at < code.end; ++at)
    if (const At opening = opening_of_assembly(source, at);
        opening != 0 && !translate(read_assembly(source, opening)))
      return true;
  return false;
}

void rewrite_ptx(Source& source, const Declaration& function) {
  for (At at = function.body; at < source[function.body].partner; ++at) {
    const At opening = opening_of_assembly(source, at);
    if (opening == 0) continue;
    const Assembly assembly = read_assembly(source, opening);
    std::optional<std::string> statement = translate(assembly);
    // It may be the host's own assembly.
    if (!statement && function.has(source, {"__host__"})) continue;
    if (!statement) {
      std::string shown = assembly.code.substr(0, 80);
      std::erase_if(shown, [](char c) { return c == '"' || c == '\\'; });
      source.declare(fmt::format(
          "void tutti_refused_{}() __attribute__((error(\"Tutti cannot run the inline PTX or GPU assembly "
          "`{}` on a CPU; give it a portable branch, for instance under #ifdef TUTTI_COMPAT\")));",
          at, shown));
      statement = fmt::format("::tutti_refused_{}()", at);
    }
    source.replace({at, source.after(opening)}, *statement);
  }
}

}  // namespace tutti::compiler
