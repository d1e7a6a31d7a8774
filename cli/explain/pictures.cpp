#include "cli/explain/pictures.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "base/json_file.hpp"

namespace tutti::cli {
namespace {

using core::Timeline;

struct Paint {
  const char* name;
  const char* colour;
};
// Indexed by Timeline::Kind. The colours stay apart for the colour-blind.
constexpr auto kPaints = std::to_array<Paint>({{"copy", "#56b4e9"},
                                               {"reduce", "#009e73"},
                                               {"send", "#e69f00"},
                                               {"receive", "#cc79a7"},
                                               {"wait", "#e4e4e4"}});

constexpr double kPictureWidth = 1200;
constexpr double kLeft = 130;
constexpr double kRight = 40;
constexpr double kTop = 100;
constexpr double kRow = 26;
constexpr double kBar = 16;
// More would hide the bars.
constexpr std::size_t kMostDrawnFlights = 600;

const Paint& paint_of(const Timeline::Span& span) { return kPaints[static_cast<std::size_t>(span.kind)]; }

std::string step_text(const Picture& picture, const Timeline::Span& span) {
  const core::Plan& plan = picture.plans[span.rank];
  return fmt::format("round {}, step {}: {}", span.round, span.step,
                     describe(plan, plan.steps[span.step], static_cast<int>(span.round % 2)));
}

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text)
    escaped += letter == '<'   ? "&lt;"
               : letter == '>' ? "&gt;"
               : letter == '&' ? "&amp;"
                               : std::string(1, letter);
  return escaped;
}

std::string svg_label(double x, double y, std::string_view text, std::string_view style = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, style, xml_text(text));
}

// 1, 2 or 5 times a power of ten, for five to twelve ticks.
double tick_for(double end) {
  const double power = std::pow(10, std::floor(std::log10(end / 5)));
  return end / power > 25 ? 5 * power : end / power > 12 ? 2 * power : power;
}

std::string svg_axis(double end, double scale, double bottom) {
  const bool in_milliseconds = end > 5e6;
  std::string text;
  for (int tick = 0; tick * tick_for(end) <= end; ++tick) {
    const double time = tick * tick_for(end);
    text +=
        fmt::format("<path d=\"M{:.1f} {}V{}\" stroke=\"#ccc\"/>\n", kLeft + time * scale, kTop - 6, bottom);
    text +=
        svg_label(kLeft + time * scale, bottom + 16,
                  fmt::format("{:g} {}", time / (in_milliseconds ? 1e6 : 1e3), in_milliseconds ? "ms" : "µs"),
                  "text-anchor=\"middle\"");
  }
  return text;
}

}  // namespace

std::string to_svg(const Picture& picture) {
  const Timeline& timeline = picture.timeline;
  double end = 1;
  for (const Timeline::Span& span : timeline.spans) end = std::max(end, span.end);
  const double scale = (kPictureWidth - kLeft - kRight) / end;
  const double bottom = kTop + timeline.ranks * kRow;
  const auto middle = [](int rank) { return kTop + rank * kRow + kBar / 2; };

  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "font-family=\"sans-serif\" font-size=\"12\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      kPictureWidth, bottom + 32);
  svg += svg_label(16, 26, picture.title, R"(font-size="16" font-weight="bold")") +
         svg_label(16, 46, picture.subtitle, "fill=\"#555\"");
  for (double x = kLeft; const Paint& paint : kPaints) {
    svg +=
        fmt::format("<rect x=\"{}\" y=\"64\" width=\"14\" height=\"14\" fill=\"{}\"/>\n", x, paint.colour) +
        svg_label(x + 20, 76, paint.name);
    x += 90;
  }
  const bool draws_flights = timeline.flights.size() <= kMostDrawnFlights;
  if (!timeline.flights.empty())
    svg += svg_label(
        kLeft + 90 * kPaints.size(), 76,
        draws_flights ? "lines are messages on their way" : "too many messages to draw; see the trace");
  svg += svg_axis(end, scale, bottom);
  for (int rank = 0; rank < timeline.ranks; ++rank) {
    svg += svg_label(kLeft - 8, middle(rank) + 4, fmt::format("rank {}", rank), "text-anchor=\"end\"");
    if (picture.cluster.hosts().size() > 1 && picture.cluster.local_rank(rank) == 0)
      svg += svg_label(16, middle(rank) + 4, fmt::format("host {}", picture.cluster.host_of(rank)),
                       "fill=\"#555\"");
  }
  for (const Timeline::Span& span : timeline.spans)
    svg += fmt::format(
        "<rect x=\"{:.2f}\" y=\"{}\" width=\"{:.2f}\" height=\"{}\" fill=\"{}\"{}><title>{} ({:.3g} µs, {} "
        "bytes)</title></rect>\n",
        kLeft + span.start * scale, kTop + span.rank * kRow, (span.end - span.start) * scale, kBar,
        paint_of(span).colour,
        (span.end - span.start) * scale > 4 ? " stroke=\"white\" stroke-width=\"0.5\"" : "",
        xml_text(step_text(picture, span)), (span.end - span.start) / 1e3, span.bytes);
  for (const Timeline::Flight& flight :
       std::span(timeline.flights).first(draws_flights ? timeline.flights.size() : 0))
    svg += fmt::format(
        "<path d=\"M{:.1f} {}L{:.1f} {}\" stroke=\"#333\" stroke-opacity=\"0.4\" stroke-width=\"0.8\"/>\n",
        kLeft + flight.start * scale, middle(flight.from), kLeft + std::min(flight.end, end) * scale,
        middle(flight.to));
  return svg + "</svg>\n";
}

std::string to_chrome_trace(const Picture& picture) {
  std::vector<std::string> events;
  const auto add = [&](int rank, const std::string& fields) {
    events.push_back(
        fmt::format(R"({{"pid": {}, "tid": {}, {}}})", picture.cluster.host_of(rank), rank, fields));
  };
  for (int rank = 0; rank < picture.timeline.ranks; ++rank) {
    add(rank, fmt::format(R"("ph": "M", "name": "process_name", "args": {{"name": "host {}"}})",
                          picture.cluster.host_of(rank)));
    add(rank, fmt::format(R"("ph": "M", "name": "thread_name", "args": {{"name": "rank {}"}})", rank));
  }
  // Viewers count whole nanoseconds, and drop slices that overlap by rounding.
  const auto microseconds = [](double time) { return std::round(time) / 1e3; };
  for (const Timeline::Span& span : picture.timeline.spans)
    add(span.rank,
        fmt::format(
            R"("ph": "X", "name": "{}", "ts": {:.3f}, "dur": {:.3f}, "args": {{"step": {}, "bytes": {}}})",
            paint_of(span).name, microseconds(span.start), microseconds(span.end) - microseconds(span.start),
            core::json_string(step_text(picture, span)), span.bytes));
  for (int id = 0; const Timeline::Flight& flight : picture.timeline.flights) {
    constexpr std::string_view kFlow =
        R"("ph": "{}", "bp": "e", "cat": "message", "name": "message", "id": {}, "ts": {:.3f})";
    add(flight.from, fmt::format(kFlow, "s", id, microseconds(flight.start - 1)));
    add(flight.to, fmt::format(kFlow, "f", id++, microseconds(flight.end + 1)));
  }
  return fmt::format(
      "{{\"displayTimeUnit\": \"ns\", \"otherData\": {{\"title\": {}, \"subtitle\": {}}}, \"traceEvents\": "
      "[\n{}\n]}}\n",
      core::json_string(picture.title), core::json_string(picture.subtitle), fmt::join(events, ",\n"));
}

}  // namespace tutti::cli
