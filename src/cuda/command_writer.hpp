// Puts commands into pages in ordinary memory, with a barrier wherever one block could need another's data.
#pragma once

#include <tutti/tutti.h>

#include <deque>
#include <vector>

#include "cuda/kernels/commands.hpp"

namespace tutti::core::cuda {

class CommandWriter {
 public:
  explicit CommandWriter(unsigned blocks) : blocks_(blocks) {}

  void copy(const Span& span);
  void reduce(const ReduceJob& job, tutti_type type);
  void wait(WordValue goal);
  // The word changes once all that earlier commands have written can be seen.
  void signal(WordValue value);

  // What is written so far stays as it is.
  void end_command() { open_wait_ = nullptr; }
  // Later commands go on another page. If this one has none, it is empty.
  void end_page();
  std::size_t pages() const { return pages_.size(); }
  bool has_open_page() const { return has_open_page_; }
  const Page& front() const { return pages_.front(); }
  void pop_front();

 private:
  struct Access {
    std::uintptr_t begin;
    std::uintptr_t end;
    bool writes;
  };

  void open_page();
  void append(const void* bytes, std::size_t count);
  void add(Command::Kind kind, const void* job, std::size_t bytes, tutti_type type = TUTTI_U8);
  void note(const void* memory, std::size_t bytes, bool writes);
  void order_accesses();
  void barrier();

  unsigned blocks_;
  std::deque<Page> pages_;
  bool has_open_page_ = false;
  // The latest command, if it is a wait on the open page.
  Command* open_wait_ = nullptr;
  // Since the latest barrier, and of the command that is being added.
  std::vector<Access> accesses_;
  std::vector<Access> fresh_;
  // So many of the former lie before the latest signal.
  std::size_t signalled_ = 0;
};

}  // namespace tutti::core::cuda
