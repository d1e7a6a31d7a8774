// One stream over several sockets. The trunk carries short writes, and a header for each piece of a long one
// that names its rail. A rail is a further socket, which its writer opens and nobody else writes to.
#pragma once

#include "net/tcp/rail_chooser.hpp"
#include "net/tcp/tcp_link.hpp"

namespace tutti::core {

class StripedLink final : public Link {
 public:
  static constexpr std::uint32_t kMostRails = kMostInterfaces * kMostSockets;

  struct Rails {
    // Not connected yet. The first takes the same way as the trunk.
    std::vector<TcpLink*> links{};
    bool has_several_routes = false;
  };

  // `own_rails` is called at the first long write. `peers_rail` takes a number from 1.
  StripedLink(TcpLink& trunk, std::function<Rails()> own_rails,
              std::function<TcpLink&(std::uint32_t number)> peers_rail)
      : trunk_(trunk), own_rails_(std::move(own_rails)), peers_rail_(std::move(peers_rail)) {
    trunk_.read_far_ahead();
  }

  std::size_t write(std::span<const iovec> parts) override;
  void coalesce_writes(bool on) override { trunk_.coalesce_writes(on); }
  void acknowledge_now() override { trunk_.acknowledge_now(); }
  std::size_t read(std::span<const iovec> parts) override;
  bool drained() override;
  bool may_deliver() const override { return fault_.empty() && source().may_deliver(); }
  void watch(std::vector<pollfd>& watched, short events) const override;
  std::string fault() const override;

 private:
  struct Header {
    // 0 if the bytes follow on the trunk.
    std::uint32_t rail;
    std::uint32_t bytes;
  };
  // The piece that is under way in one direction.
  struct Piece {
    bool is_over() const { return header_bytes == sizeof header && header.bytes == 0; }
    iovec rest_of_header() {
      return {reinterpret_cast<std::byte*>(&header) + header_bytes, sizeof header - header_bytes};
    }

    // Once it has moved, it counts the bytes that are left.
    Header header{};
    std::size_t header_bytes = sizeof header;
  };

  Header next_header(std::size_t offered);
  bool are_rails_ready();
  bool read_header();
  // What the next byte moves on.
  TcpLink& sink() const;
  TcpLink& source() const;

  TcpLink& trunk_;
  std::function<Rails()> own_rails_;
  std::function<TcpLink&(std::uint32_t)> peers_rail_;

  Piece outgoing_;
  std::optional<Rails> rails_;
  // Those that have connected, which the others may never do.
  std::vector<TcpLink*> open_rails_;
  RailChooser chooser_;
  Clock::time_point next_report_;
  // What has no piece yet of the long write that is under way.
  std::size_t undealt_ = 0;

  Piece incoming_;
  // By number, where one has been used.
  std::vector<TcpLink*> incoming_rails_{&trunk_};
  std::string fault_;
};

}  // namespace tutti::core
