// Anonymous shared files. They have no name, so they vanish with their last user.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/process.hpp"

namespace tutti::core {

enum class Growth : std::uint8_t { never, allowed };

// Zeroed, untouched, and sealed so that no peer can shrink it under a mapping.
Descriptor create_shared_file(const char* label, std::size_t bytes, Growth growth = Growth::never);
void grow_shared_file(const Descriptor& file, std::size_t bytes);
std::size_t size_of_file(const Descriptor& file);

struct FileRange {
  std::size_t offset;
  std::size_t bytes;
};

struct FileIdentity {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  auto operator<=>(const FileIdentity&) const = default;
};

// A process maps each part of a file once, however many of its threads are ranks.
class Mapping {
 public:
  static std::shared_ptr<Mapping> of(const Descriptor& file) { return of(file, {0, size_of_file(file)}); }
  static std::shared_ptr<Mapping> of(const Descriptor& file, FileRange range);
  // Null unless this process has mapped the file.
  static std::shared_ptr<Mapping> find(FileIdentity identity);

  Mapping(const Descriptor& file, FileIdentity identity, FileRange range);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  FileIdentity identity() const { return identity_; }
  // Gives huge pages to those that lie wholly in the range, if the kernel can. That commits them.
  static void gather_into_huge_pages(std::byte* first, std::size_t bytes);

 private:
  std::byte* data_;
  std::size_t size_;
  FileIdentity identity_;
};

// Page-aligned memory of this process alone, which costs nothing until it is touched.
class PrivatePages {
 public:
  explicit PrivatePages(std::size_t bytes);
  PrivatePages(const PrivatePages&) = delete;
  PrivatePages& operator=(const PrivatePages&) = delete;
  ~PrivatePages();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  std::byte* data_;
  std::size_t size_;
};

}  // namespace tutti::core
