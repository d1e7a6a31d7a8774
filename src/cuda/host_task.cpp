#include "cuda/host_task.hpp"

namespace tutti::core::cuda {
namespace {

class Errand final : public Composite {
 public:
  Errand(std::shared_ptr<Communicator> comm, std::shared_ptr<Submission> submission,
         std::unique_ptr<Operation> work, std::function<std::string()> description)
      : Composite(std::move(comm)),
        submission_(std::move(submission)),
        work_(std::move(work)),
        watch_(*comm_, *submission_, std::move(description)) {}
  // After a failure the stream goes on too, and by then the communicator tells of it.
  ~Errand() override { end_work(); }

  Progress progress() override {
    if (!work_) return watch_.progress();
    if (submission_->is_starved()) return Progress::blocked;
    const Progress progress = work_->progress();
    if (progress != Progress::done) return progress;
    end_work();
    return Progress::advanced;
  }

 private:
  Operation* part() override { return work_ && !submission_->is_starved() ? work_.get() : &watch_; }

  void end_work() {
    work_.reset();
    submission_->answer_all();
  }

  std::shared_ptr<Submission> submission_;
  std::unique_ptr<Operation> work_;
  Watch watch_;
};

}  // namespace

bool has_peers_in_this_process(const Communicator& comm) {
  const std::uint64_t own = comm.membership.peer_info(comm.rank).process;
  for (int peer = 0; peer < comm.topology.ranks(); ++peer)
    if (peer != comm.rank && comm.membership.peer_info(peer).process == own) return true;
  return false;
}

void send_on_errand(const Destination& destination, const std::shared_ptr<Communicator>& comm,
                    std::shared_ptr<Submission> submission, std::unique_ptr<Operation> work,
                    std::function<std::string()> description) {
  const bool has_work = work != nullptr;
  auto completion = destination.helper->enqueue(
      std::make_unique<Errand>(comm, std::move(submission), std::move(work), std::move(description)));
  // The program waits for its CUDA stream and not for this one, whose thread would doze.
  if (has_work) completion->test();
  if (destination.completion != nullptr) *destination.completion = std::move(completion);
}

}  // namespace tutti::core::cuda
