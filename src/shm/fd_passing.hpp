// Passes a shared file to the processes of this user that know a secret.
//
//   offer   -> fetcher   wire version, challenge
//   fetcher -> offer     proof, challenge, and perhaps why it cannot go on
//   offer   -> fetcher   proof, the file
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.hpp"
#include "base/process.hpp"
#include "net/secret.hpp"

namespace tutti::core {

class FileOffer {
 public:
  // Null if the secret's name is taken. Otherwise it offers the result of `make_file`.
  static std::unique_ptr<FileOffer> open(const Secret& secret, const std::function<Descriptor()>& make_file);

  static std::unique_ptr<FileOffer> start_for_copy_of(const Secret& secret, const Descriptor& file);

  FileOffer(const Secret& secret, Descriptor listener, Descriptor file);
  FileOffer(const FileOffer&) = delete;
  FileOffer& operator=(const FileOffer&) = delete;
  ~FileOffer();

  const Descriptor& file() const { return file_; }
  // Fetchers wait until the first call. From then on a thread serves them for as long as the offer lives.
  void start();
  // Throws if it cannot serve its fetchers.
  void require_sound() const;
  bool is_broken() const { return broken_.load(std::memory_order_acquire); }
  // Why a fetcher has given up, if one has said so.
  std::optional<Error> fetchers_error() const;

 private:
  struct Caller;

  void serve();
  void answer(const Caller& caller);

  Secret secret_;
  Descriptor listener_;
  Descriptor file_;
  Descriptor stop_;
  std::atomic<bool> broken_{false};
  // Final once it is broken.
  std::exception_ptr fault_;
  mutable std::mutex mutex_;
  std::optional<Error> fetchers_error_;
  std::thread server_;
};

// Whoever gets this is no rank of the job that makes the offer.
struct OfferOfAnotherUser : Error {
  OfferOfAnotherUser()
      : Error(TUTTI_SYSTEM_ERROR,
              "another user's process holds the meeting place; run all ranks as one user") {}
};

// Empty if nothing is on offer at the moment. While it waits it calls `inspect` with the pid of the offer,
// which throws to give up.
Descriptor fetch_file(const Secret& secret, const std::function<void(int pid)>& inspect);
// Tells the offer why this process cannot go on, which takes one descriptor and no mapping. Returns whether
// there was an offer.
bool withdraw_from_offer(const Secret& secret, const Error& error,
                         const std::function<void(int pid)>& inspect);

}  // namespace tutti::core
