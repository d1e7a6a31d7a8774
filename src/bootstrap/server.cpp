#include "bootstrap/server.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/types.hpp"

namespace tutti::core {

void Desk::watch(std::vector<pollfd>& watched) const {
  for (const Guest& guest : guests_) guest.conversation.watch(watched);
}

void Desk::attend() {
  for (auto guest = guests_.begin(); guest != guests_.end();) {
    try {
      hear(*guest);
      if (guest->conversation.is_over()) see_off(*guest);
    } catch (const Error& error) {
      fail(error);
    }
    guest = guest->conversation.is_over() ? guests_.erase(guest) : std::next(guest);
  }
  if (!succeeded_) announce();
  guests_.remove_if([&](Guest& guest) { return guest.conversation.flush() && (succeeded_ || verdict_); });
}

void Desk::fail(const Error& verdict) {
  if (succeeded_ || verdict_) return;
  verdict_ = verdict;
  // Those who come after a timeout are making another attempt.
  forgets_verdict_ = Clock::now();
  if (verdict.status() != TUTTI_TIMEOUT)
    forgets_verdict_ += std::chrono::ceil<Clock::duration>(kGraceForLatecomers);
}

bool Desk::is_finished() const { return guests_.empty() && (!verdict_ || Clock::now() >= forgets_verdict_); }

void Desk::hear(Guest& guest) {
  while (const auto remark = guest.conversation.hear()) {
    if (succeeded_ || verdict_) continue;
    guest.heard_at = Clock::now();
    guest.knows_attendance = false;
    if (remark->subject == Subject::verdict) throw remark->verdict();
    if (remark->subject == Subject::charter && charter_) remark->first<Charter>().require_same(*charter_);
    if (remark->subject == Subject::charter && !charter_) charter_ = remark->first<Charter>();
    if (remark->subject == Subject::cards)
      for (const Card& card : remark->all<Card>()) enrol(guest, card);
  }
}

void Desk::enrol(Guest& guest, const Card& card) {
  const int ranks = charter_ ? std::min(charter_->ranks, kMaxRanks) : 0;
  card.require_sound(ranks);
  if (!cards_.emplace(card.rank, card).second) throw repeated_rank(card.rank, ranks);
  guest.ranks.push_back(card.rank);
  for (Guest& other : guests_) other.knows_attendance = false;
}

// A guest that leaves while alone has found all ranks on its own host.
void Desk::see_off(const Guest& guest) {
  if (succeeded_ || verdict_) return;
  if (!guest.ranks.empty() && guest.ranks.size() < cards_.size()) {
    std::vector<int> ranks = guest.ranks;
    std::ranges::sort(ranks);
    core::fail(TUTTI_PEER_LOST, "the host of {} left while the communicator was being made",
               name_ranks(ranks));
  }
  for (const int rank : guest.ranks) cards_.erase(rank);
  if (guests_.size() == 1) charter_.reset();
}

void Desk::announce() {
  succeeded_ = !verdict_ && charter_ && std::ssize(cards_) == charter_->ranks;
  std::vector<Card> roster;
  for (const auto& [rank, card] : cards_)
    if (succeeded_) roster.push_back(card);
  std::vector<int> attendance;
  for (const Guest& guest : guests_)
    if (Clock::now() - guest.heard_at < kSilenceAtMeeting)
      attendance.insert(attendance.end(), guest.ranks.begin(), guest.ranks.end());
  for (Guest& guest : guests_) {
    if (verdict_)
      guest.conversation.say(*verdict_);
    else if (succeeded_ && !guest.ranks.empty())
      guest.conversation.say(Subject::roster, bytes_in(roster));
    else if (guest.conversation.backlog() == 0 && !std::exchange(guest.knows_attendance, true))
      guest.conversation.say(Subject::attendance, bytes_in(attendance));
  }
}

Reception::Reception(const Frontage& frontage, std::uint64_t realm,
                     std::function<Secret(std::uint64_t)> secret_of, Use use)
    : use_(use),
      door_(frontage, realm, {std::move(secret_of), [this](std::uint64_t topic, const Door::LetIn& let_in) {
                                receive(topic, let_in);
                              }}) {}

void Reception::receive(std::uint64_t topic, const Door::LetIn& let_in) {
  attend();
  if (used_ && use_ == Use::once) return;
  const auto [first, end] = desks_.equal_range(topic);
  auto desk = std::find_if(first, end, [](const auto& entry) { return !entry.second.has_succeeded(); });
  if (desk == end) desk = desks_.emplace(std::piecewise_construct, std::tuple(topic), std::tuple());
  desk->second.admit(let_in());
}

void Reception::turn_away(const Error& verdict) {
  const auto lock = board_->lock();
  verdict_ = verdict;
}

bool Reception::owes_roster() {
  const auto lock = board_->lock();
  return std::ranges::any_of(desks_, [](const auto& entry) { return entry.second.has_succeeded(); });
}

bool Reception::watch(std::vector<pollfd>& watched) {
  for (const auto& [topic, desk] : desks_) desk.watch(watched);
  return !desks_.empty();
}

void Reception::attend() {
  for (auto entry = desks_.begin(); entry != desks_.end();) {
    Desk& desk = entry->second;
    if (const auto trouble = verdict_ ? verdict_ : door_.trouble()) desk.fail(*trouble);
    desk.attend();
    used_ |= desk.has_succeeded();
    entry = desk.is_finished() ? desks_.erase(entry) : std::next(entry);
  }
}

}  // namespace tutti::core
