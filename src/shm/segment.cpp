#include "shm/segment.hpp"

#include <fcntl.h>

#include "net/secret.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kHeaderBytes = round_up(sizeof(Header), kPage);

}  // namespace

// A rank's region holds its state, the channels that lead to it, and its staging.
std::size_t Segment::region_bytes(const SharedConfig& config) {
  return round_up(sizeof(RankState) + config.ranks * sizeof(Channel), kPage) +
         kShares * share_of_staging(config.staging_bytes);
}

Descriptor Segment::create(const SharedConfig& config) {
  Descriptor file = create_shared_file(kLabel, kHeaderBytes + config.ranks * region_bytes(config));
  const auto mapping = Mapping::of(file);
  auto& header = *reinterpret_cast<Header*>(mapping->data());
  header.version = kWireVersion;
  header.config = config;
  header.caches = cache_sizes();
  header.nonce = random_word();
  return file;
}

std::optional<Segment> Segment::recognise(const Descriptor& file) {
  const auto mapping = Mapping::of(file);
  if (mapping->size() < kHeaderBytes) return std::nullopt;
  const auto& header = *reinterpret_cast<const Header*>(mapping->data());
  const SharedConfig& config = header.config;
  if (header.version != kWireVersion || config.ranks < 1 || config.ranks > kMaxRanks ||
      config.staging_bytes > kMaxStagingBytes ||
      mapping->size() != kHeaderBytes + config.ranks * region_bytes(config))
    return std::nullopt;
  return Segment(file);
}

Segment::Segment(const Descriptor& file)
    : file_(std::make_shared<Descriptor>(
          Descriptor::try_open([&] { return fcntl(file.get(), F_DUPFD_CLOEXEC, 0); }))),
      mapping_(Mapping::of(file)),
      header_(reinterpret_cast<Header*>(mapping_->data())),
      first_region_(mapping_->data() + kHeaderBytes),
      region_bytes_(region_bytes(header_->config)),
      share_bytes_(share_of_staging(header_->config.staging_bytes)) {}

}  // namespace tutti::core
