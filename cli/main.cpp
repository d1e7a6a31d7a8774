#include <fmt/ranges.h>

#include <tutti/error.hpp>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "cli/bench/flags.hpp"
#include "cli/check/flags.hpp"
#include "cli/common/printing.hpp"
#include "cli/common/progress.hpp"
#include "cli/common/usage.hpp"
#include "cli/common/variables.hpp"
#include "cli/doctor/flags.hpp"
#include "cli/explain/flags.hpp"
#include "cli/mpi/flags.hpp"
#include "cli/run/flags.hpp"
#include "cli/status/flags.hpp"
#include "cli/trace/flags.hpp"
#include "cli/tune/flags.hpp"

namespace tutti::cli {
namespace {

std::string settings_help() {
  std::string text = "\nEnvironment variables:\n";
  for (const core::SettingInfo& setting : core::setting_table()) {
    text +=
        wrapped(fmt::format("{}: {}{}", setting.help, setting.accepts,
                            *setting.fallback == '\0' ? "" : fmt::format(" (default: {})", setting.fallback)),
                kOptionColumn, fmt::format("  {}", setting.variable));
    std::vector<const char*> aliases(setting.aliases.size());
    std::ranges::transform(setting.aliases, aliases.begin(), &core::SettingAlias::variable);
    if (!aliases.empty())
      text += wrapped(fmt::format("also read: {}", fmt::join(aliases, ", ")), kOptionColumn);
  }
  return text;
}

bool is_given(const CLI::App& root, const char* flag) {
  return std::ranges::any_of(commands_named(root), [&](const CLI::App* command) {
    const CLI::Option* option = command->get_option_no_throw(flag);
    return option != nullptr && option->count() > 0;
  });
}

void complain(const std::string& message) {
  static_cast<void>(std::fprintf(stderr, "tutti: %s\n", message.c_str()));
}

int dispatch(int argc, char** argv) {
  CLI::App app("Start and diagnose Tutti jobs, time collectives, and prove, explain and tune algorithms",
               "tutti");
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("--version", fmt::format("tutti {}", tutti_version()))
      ->description("Show the version")
      ->group(kGeneralGroup);
  set_help(app, {.usages = {"SUBCOMMAND [OPTIONS]"},
                 .details = {"`tutti SUBCOMMAND --help` lists the options of a subcommand."},
                 .appendix = settings_help(),
                 .examples = {"tutti run -n 4 -- python train.py"}});
  CommandLine line{{argv, argv + argc}};
  const std::array subcommands{add_run(app, line), add_mpi(app, line), add_bench(app, line),
                               add_check(app),     add_explain(app),   add_tune(app, line),
                               add_status(app),    add_trace(app),     add_doctor(app)};
  app.require_subcommand(1);
  std::optional<CLI::ParseError> refusal;
  try {
    app.parse(static_cast<int>(line.parsed_words), argv);
  } catch (const CLI::Success& request) {
    refuse_unknown_subcommand(app);
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    refusal = error;
  }
  const auto chosen =
      std::ranges::find_if(subcommands, [](const Subcommand& each) { return each.parser->parsed(); });
  // The ranks that we start write into a pipe to us, so they are told where the report goes.
  if (is_given(app, "--launched") ? is_given(app, "--no-progress") : is_output_piped()) silence_progress();
  if (is_given(app, "--json") && !chosen->runs_program) reserve_output_for_json();
  refuse_unknown_subcommand(app);
  if (refusal) refuse_line(app, *refusal);
  if (!chosen->examines_variables && !is_given(app, "--launched"))
    std::ranges::for_each(misspelt_variables(), complain);
  return chosen->execute();
}

// Runs `action`, and turns an exception into a message and an exit status.
int status_of(const std::function<int()>& action, std::string& message) {
  tutti_status status = TUTTI_OK;
  try {
    return action();
  } catch (const Error& error) {
    status = error.status();
    message = error.what();
  } catch (...) {
    const core::Error error = core::current_error();
    status = error.status();
    message = error.what();
  }
  complain(message);
  return status == TUTTI_INVALID_ARGUMENT || status == TUTTI_UNSUPPORTED ? kBadUsage : kFailure;
}

}  // namespace
}  // namespace tutti::cli

int main(int argc, char** argv) {
  using namespace tutti::cli;
  std::string error;
  const int status = status_of([&] { return dispatch(argc, argv); }, error);
  return status_of(
      [&] {
        print_document(error);
        return status;
      },
      error);
}
