#include "cli/tune/trial_output.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::cli {

class Pattern {
 public:
  Pattern(const std::string& text, const char* flag) {
    int code = 0;
    std::size_t offset = 0;
    code_.reset(
        pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, &code, &offset, nullptr));
    std::array<PCRE2_UCHAR, 200> cause{};
    pcre2_get_error_message(code, cause.data(), cause.size());
    if (!code_)
      core::fail(TUTTI_INVALID_ARGUMENT, "{} is no regular expression: {}, at character {}", flag,
                 reinterpret_cast<const char*>(cause.data()), offset);
    match_.reset(pcre2_match_data_create_from_pattern(code_.get(), nullptr));
    if (!match_) throw std::bad_alloc();
  }

  // Of each match, its groups with spaces between them, or else all of it.
  std::vector<std::string> matches_in(std::string_view line) const {
    std::vector<std::string> found;
    for (std::size_t from = 0; from <= line.size();) {
      const int groups = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(line.data()), line.size(),
                                     from, PCRE2_NOTEMPTY, match_.get(), nullptr);
      if (groups == PCRE2_ERROR_NOMATCH) break;
      if (groups < 0)
        core::fail(TUTTI_INVALID_ARGUMENT, "a pattern takes too long on a line of {} bytes; make it simpler",
                   line.size());
      const std::size_t* const ends = pcre2_get_ovector_pointer(match_.get());
      std::string& text = found.emplace_back();
      for (int group = groups > 1 ? 1 : 0; group < groups; ++group)
        if (ends[2 * group] != PCRE2_UNSET)
          text.append(text.empty() ? "" : " ")
              .append(line.substr(ends[2 * group], ends[2 * group + 1] - ends[2 * group]));
      from = std::max(ends[1], from + 1);
    }
    return found;
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{nullptr, pcre2_match_data_free};
};

namespace {

// Progress bars end their lines with a bare return.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (end != 0) lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

}  // namespace

OutputParser::OutputParser(const SweepOptions& options) {
  if (!options.metric.empty()) metric_ = std::make_unique<Pattern>(options.metric, "--metric");
  if (!options.compared.empty()) compared_ = std::make_unique<Pattern>(options.compared, "--compare");
}

OutputParser::~OutputParser() = default;

TrialOutput OutputParser::read(const TrialRun& run) const {
  TrialOutput parsed{metric_ ? std::nullopt : std::optional(run.seconds), {}, {}};
  // The last match counts, and standard output before standard error.
  for (const std::string* text : {&run.errors, &run.output}) {
    for (const std::string_view line : lines_of(*text)) {
      const auto numbers = metric_ ? metric_->matches_in(line) : std::vector<std::string>();
      if (!numbers.empty()) {
        parsed.metric_text = numbers.back();
        const double number = core::parse_real(numbers.back().substr(numbers.back().starts_with('+') ? 1 : 0))
                                  .value_or(HUGE_VAL);
        parsed.metric = std::isfinite(number) ? std::optional(number) : std::nullopt;
      }
      if (compared_)
        std::ranges::move(compared_->matches_in(line), std::back_inserter(parsed.compared));
      else if (numbers.empty() && text == &run.output)
        parsed.compared.emplace_back(line);
    }
  }
  std::ranges::sort(parsed.compared);
  return parsed;
}

std::string difference_between(const TrialOutput& baseline, const TrialOutput& other) {
  const auto first_only_in = [](const TrialOutput& one, const TrialOutput& another) {
    std::vector<std::string> only;
    std::ranges::set_difference(one.compared, another.compared, std::back_inserter(only));
    return only.empty() ? std::string("nothing") : fmt::format("'{}'", core::printable(only.front(), 100));
  };
  if (baseline.compared == other.compared) return "";
  return fmt::format("prints {} where the baseline prints {}", first_only_in(other, baseline),
                     first_only_in(baseline, other));
}

}  // namespace tutti::cli
