// If the program has started OpenSSL before Tutti, OpenSSL frees its state in an exit handler, while the
// service thread and later handlers may still want it.
#pragma once

namespace tutti::core {

// OpenSSL does not end while one lives.
class OpensslUse {
 public:
  // Call it before any other function of OpenSSL.
  static void start();

  OpensslUse();
  OpensslUse(const OpensslUse&) = delete;
  OpensslUse& operator=(const OpensslUse&) = delete;
  ~OpensslUse();

  bool is_too_late() const { return is_too_late_; }
  void require_in_time() const;
  // For a connection that is up. Only the exiting thread is told, since the others would take it for a peer's
  // fault.
  bool must_stay_silent() const;

 private:
  bool is_too_late_;
};

template <auto kFree, class T>
void free_in_time(T* object) {
  if (const OpensslUse use; !use.is_too_late()) kFree(object);
}

}  // namespace tutti::core
