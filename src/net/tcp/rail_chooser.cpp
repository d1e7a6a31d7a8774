#include "net/tcp/rail_chooser.hpp"

#include <algorithm>
#include <limits>

namespace tutti::core {
namespace {

// A piece takes about this long on the fastest rail. Short ones balance better, and long ones cost less.
constexpr Seconds kPieceTime{0.0005};
constexpr std::size_t kShortestPiece = 32 * kKiB;
constexpr std::size_t kLongestPiece = kMiB;

// The kernel counts time in ticks of up to 10 ms, so less than this says little.
constexpr Seconds kShortestMeasurement{0.008};
constexpr Seconds kLongestMeasurement{2};

// A rail this much slower than the best can add little and delay much, so it needs as wide a margin.
constexpr double kSlowness = 4;

}  // namespace

double RailChooser::Meter::rate() const { return (bytes + kShortestPiece) / (time + 2 * kPieceTime).count(); }

void RailChooser::report(std::size_t rail, const SendProgress& progress) {
  meters_.resize(std::max(meters_.size(), rail + 1));
  Meter& meter = meters_[rail];
  if (std::exchange(meter.is_open, true)) {
    meter.bytes += static_cast<double>(progress.delivered - meter.latest.delivered);
    meter.time += std::max(progress.busy - meter.latest.busy, Seconds{});
  }
  meter.latest = progress;
  if (meter.time < kLongestMeasurement) return;
  // Rails that are not in use forget too, and so are tried again.
  for (Meter& each : meters_) {
    each.bytes /= 2;
    each.time /= 2;
  }
}

RailChooser::Piece RailChooser::choose(std::size_t left) {
  double best_rate = 0;
  for (const Meter& meter : meters_) best_rate = std::max(best_rate, meter.rate());
  const auto piece_at = [&](double rate) {
    const auto bytes =
        std::clamp(static_cast<std::size_t>(rate * kPieceTime.count()), kShortestPiece, kLongestPiece);
    return left < bytes + kShortestPiece / 2 ? left : bytes;
  };

  Piece piece{0, piece_at(best_rate)};
  double soonest = std::numeric_limits<double>::infinity();
  for (std::size_t rail = 0; rail < meters_.size(); ++rail) {
    const Meter& meter = meters_[rail];
    if (!meter.is_open) continue;
    if (meter.time < kShortestMeasurement && meter.latest.backlog == 0) {
      piece = {rail, piece_at(meter.rate())};
      break;
    }
    const double finish = static_cast<double>(meter.latest.backlog + piece.bytes) / meter.rate() *
                          (meter.rate() * kSlowness < best_rate ? kSlowness : 1);
    if (finish >= soonest) continue;
    soonest = finish;
    piece.rail = rail;
  }
  meters_[piece.rail].latest.backlog += piece.bytes;
  return piece;
}

}  // namespace tutti::core
