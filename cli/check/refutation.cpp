#include "cli/check/refutation.hpp"

#include "base/text.hpp"
#include "cli/check/counts.hpp"
#include "cli/common/task.hpp"

namespace tutti::cli {

using namespace core;

Json to_json(const Refutation& refutation, const std::string& subject, const CallSizes& sizes,
             const Topology& topology) {
  Json facts{{"verdict", "refuted"},
             {"subject", subject},
             {"property", name_of(refutation.property)},
             {"explanation", refutation.explanation},
             {"steps", refutation.steps},
             {"bytes", nullptr}};
  if (const auto range = refutation.locate(sizes, topology))
    facts["bytes"] = {{"memory", range->memory}, {"first", range->first}, {"end", range->end}};
  return facts;
}

std::string render_refutation(const Json& refutation) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  std::string lines = fmt::format("error[{}]: {}\n  --> {}\n", text(refutation["property"]),
                                  text(refutation["explanation"]), text(refutation["subject"]));
  for (const Json& step : refutation["steps"]) lines += fmt::format("   | {}\n", text(step));
  if (const Json& bytes = refutation["bytes"]; !bytes.is_null())
    lines += fmt::format("   = bytes [{}, {}) of {}\n", bytes["first"].dump(), bytes["end"].dump(),
                         text(bytes["memory"]));
  return lines;
}

int report_on_scenario(const ScenarioOptions& options,
                       const std::function<Json(const Scenario&, ProgressLine&)>& work,
                       void (*print)(const Json&)) {
  std::optional<Scenario> scenario;
  try {
    ProgressLine progress(ProgressLine::Pace::animated);
    progress.show("reading " + options.subject);
    const Json report = work(scenario.emplace(scenario_of(options)), progress);
    progress.hide();
    publish(report, print);
    return kSuccess;
  } catch (const Refuted& refuted) {
    Json report;
    if (scenario) {
      report = to_json(refuted.refutation,
                       fmt::format("{}{} on {}", scenario->blueprint ? printable(options.subject) + ": " : "",
                                   scenario->describe_call(), describe(scenario->topology)),
                       scenario->sizes, scenario->topology);
    } else {
      // A file's own order is at fault, and its outline says enough to measure its chunks.
      const Outline& outline = refuted.refutation.outline;
      const CallSizes sizes = refuted.refutation.place
                                  ? sizes_of(options, meaning_of(outline.collective), outline.ranks,
                                             element_size(pick_type(options.type)), false)
                                  : CallSizes{};
      report =
          to_json(refuted.refutation, printable(options.subject), sizes, {.cluster = Cluster(outline.ranks)});
    }
    record(report);
    print_text(render_refutation(report));
    return kFailure;
  }
}

}  // namespace tutti::cli
