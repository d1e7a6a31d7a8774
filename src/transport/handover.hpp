// Passes a shared file to the processes of this user that know a secret.
//
//   offer   -> fetcher   wire version, challenge
//   fetcher -> offer     proof, challenge
//   offer   -> fetcher   proof, the file
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "base/process.hpp"
#include "transport/secret.hpp"

namespace tutti::core {

class FileOffer {
 public:
  // Null if the secret's name is taken. Otherwise it offers the result of `make_file`.
  static std::unique_ptr<FileOffer> open(const Secret& secret, const std::function<Descriptor()>& make_file);

  FileOffer(const Secret& secret, Descriptor listener, Descriptor file);
  FileOffer(const FileOffer&) = delete;
  FileOffer& operator=(const FileOffer&) = delete;
  ~FileOffer();

  const Descriptor& file() const { return file_; }
  // Fetchers wait until the first call. From then on a thread serves them for as long as the offer lives.
  void start();

 private:
  struct Visitor;

  void serve() const;
  void answer(const Visitor& visitor) const;

  Secret secret_;
  Descriptor listener_;
  Descriptor file_;
  Descriptor stop_;
  std::thread server_;
};

// Empty if nothing is on offer at the moment. While it waits it calls `inspect` with the pid of the offer,
// which throws to give up.
Descriptor fetch_file(const Secret& secret, const std::function<void(int pid)>& inspect);

}  // namespace tutti::core
