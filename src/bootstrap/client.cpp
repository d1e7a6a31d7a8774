#include "bootstrap/client.hpp"

#include <algorithm>

#include "base/wait.hpp"
#include "bootstrap/server.hpp"
#include "shm/membership.hpp"

namespace tutti::core {
namespace {

// Packets for an address in another network may vanish without an error.
constexpr Seconds kPatiencePerAddress{1.5};
constexpr Seconds kFirstPause{0.0001};

}  // namespace

bool Envoy::advance() {
  if (!visit_) {
    if (!reach()) return false;
    visit_->handed_in.resize(segment_->ranks());
    visit_->conversation.say(Subject::charter, bytes_in(segment_->header().charter));
  }
  Visit& visit = *visit_;
  hand_in_cards(visit);
  visit.conversation.flush();
  while (const auto remark = visit.conversation.hear()) {
    visit.asked_at.reset();
    if (remark->subject == Subject::verdict) throw publish_verdict(*segment_, remark->verdict());
    if (remark->subject == Subject::attendance) note_attendance(visit, remark->all<int>());
    if (remark->subject != Subject::roster) continue;
    seat_distant_ranks(*segment_, remark->all<Card>(), address());
    return true;
  }
  if (is_unanswered()) note_attendance(visit, {});
  if (!visit.conversation.is_over()) return false;
  if (visit.has_company)
    fail(TUTTI_PEER_LOST, "{} closed the meeting at {} while the communicator was being made",
         invitation_.venue.keeper == Venue::Keeper::id_maker ? "the process that made the id" : "rank 0",
         address().describe());
  visit_.reset();
  return false;
}

bool Envoy::is_unanswered() const {
  return visit_->asked_at && Clock::now() - *visit_->asked_at > kSilenceAtMeeting;
}

bool Envoy::reach() {
  if (!dial_) {
    if (Clock::now() < attempt_time_) return false;
    attempt_time_ = Clock::now();
    dial_.emplace(Entrance{address(), invitation_.venue.realm, invitation_.venue.topic, invitation_.secret});
  }
  const Dial::State state = dial_->advance();
  is_port_taken_ |= state == Dial::State::knocked;
  // Another program's listener may never answer.
  const bool has_choice = invitation_.venue.spare_ports > 0
                              ? state <= Dial::State::knocked
                              : state == Dial::State::connecting && addresses_.size() > 1;
  const bool is_silent = has_choice && Clock::now() - attempt_time_ > kPatiencePerAddress;
  if (state < Dial::State::let_in && !is_silent) return false;

  if (state == Dial::State::let_in) {
    visit_ = std::make_unique<Visit>(dial_->take_socket());
  } else {
    if (state == Dial::State::failed && spare_port_ == 0) fault_ = dial_->fault();
    move_on();
  }
  dial_.reset();
  return visit_ != nullptr;
}

Address Envoy::address() const {
  Address address = addresses_[attempts_ % addresses_.size()];
  address.port = static_cast<std::uint16_t>(address.port + spare_port_);
  return address;
}

// The spare ports may be other jobs', so they are left alone while rank 0 is probably just late.
void Envoy::move_on() {
  attempt_time_ = Clock::now();
  if (spare_port_ < invitation_.venue.spare_ports &&
      (is_port_taken_ || attempt_time_ - start_ > kPatiencePerAddress)) {
    ++spare_port_;
    return;
  }
  const Seconds pause = std::min(kLongestNap, kFirstPause * static_cast<double>(attempts_ * attempts_));
  attempt_time_ += std::chrono::ceil<Clock::duration>(pause);
  spare_port_ = 0;
  ++attempts_;
}

void Envoy::hand_in_cards(Visit& visit) const {
  std::vector<Card> cards;
  for (int rank = 0; rank < segment_->ranks(); ++rank) {
    const Member& member = segment_->header().members[rank];
    if (visit.handed_in[rank] || !member.reachable.load(std::memory_order_acquire)) continue;
    visit.handed_in[rank] = true;
    Card& card = cards.emplace_back(member.card);
    if (is_wildcard(card.address)) card.address.ip = visit.own_address.ip;
  }
  if (cards.empty() && (visit.asked_at || Clock::now() - visit.spoke_at < kPulseOfMeeting)) return;
  visit.conversation.say(Subject::cards, bytes_in(cards));
  visit.spoke_at = Clock::now();
  if (!visit.asked_at) visit.asked_at = visit.spoke_at;
}

void Envoy::note_attendance(Visit& visit, std::span<const int> ranks) const {
  std::vector<bool> attends(segment_->ranks());
  for (const int rank : ranks)
    if (rank >= 0 && rank < segment_->ranks() && !visit.handed_in[rank])
      attends[rank] = visit.has_company = true;
  for (int rank = 0; rank < segment_->ranks(); ++rank)
    segment_->header().members[rank].attends_meeting.store(attends[rank], std::memory_order_release);
  if (visit.has_company) segment_->header().meets_other_hosts.store(true, std::memory_order_release);
}

void seat_distant_ranks(const Segment& segment, std::span<const Card> roster, const Address& meeting) {
  Header& header = segment.header();
  int seated = 0;
  for (Card card : roster) {
    card.require_sound(segment.ranks());
    if (card.host == header.nonce) {
      header.members[card.rank].card.address = card.address;
      continue;
    }
    // That host has reached the meeting through loopback, so it is the meeting's own.
    if (card.address.is_loopback() && !meeting.is_loopback()) card.address.ip = meeting.ip;
    Member& member = header.members[card.rank];
    if (Presence absent = Presence::absent;
        !member.presence.compare_exchange_strong(absent, Presence::joining, std::memory_order_acq_rel))
      throw repeated_rank(card.rank, segment.ranks());
    member.card = card;
    member.presence.store(Presence::present, std::memory_order_release);
    ++seated;
  }
  header.joined.fetch_add(seated, std::memory_order_acq_rel);
  header.gathering.ring();
}

void Envoy::watch(std::vector<pollfd>& watched) const {
  if (visit_) visit_->conversation.watch(watched);
  if (dial_) watched.push_back(dial_->watched());
}

bool Envoy::report(const Error& verdict) {
  if (!visit_ && !reach()) return false;
  visit_->conversation.say(verdict);
  visit_->conversation.flush();
  return true;
}

std::string Envoy::trouble() const {
  if (visit_ && !is_unanswered()) return "";
  return visit_ || fault_.empty() ? address().describe() + ": no answer" : fault_;
}

}  // namespace tutti::core
