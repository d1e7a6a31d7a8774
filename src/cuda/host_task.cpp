#include "cuda/host_task.hpp"

namespace tutti::core::cuda {
namespace {

class HostTask final : public DelegatingOperation {
 public:
  HostTask(std::shared_ptr<Communicator> comm, std::shared_ptr<Submission> submission,
           std::unique_ptr<Operation> work, std::function<std::string()> description)
      : DelegatingOperation(std::move(comm)),
        submission_(std::move(submission)),
        work_(std::move(work)),
        wait_(*comm_, *submission_, std::move(description)) {}
  // After a failure the stream goes on too, and by then the communicator tells of it.
  ~HostTask() override { end_work(); }

  Progress progress() override {
    if (!work_) return wait_.progress();
    if (submission_->needs_delivery()) return Progress::blocked;
    const Progress progress = work_->progress();
    if (progress != Progress::done) return progress;
    end_work();
    return Progress::advanced;
  }

 private:
  Operation* part() override { return work_ && !submission_->needs_delivery() ? work_.get() : &wait_; }

  void end_work() {
    work_.reset();
    submission_->answer_all();
  }

  std::shared_ptr<Submission> submission_;
  std::unique_ptr<Operation> work_;
  StreamWait wait_;
};

}  // namespace

bool has_peers_in_this_process(const Communicator& comm) {
  const std::uint64_t own = comm.membership.peer_info(comm.rank).process;
  for (int peer = 0; peer < comm.topology.ranks(); ++peer)
    if (peer != comm.rank && comm.membership.peer_info(peer).process == own) return true;
  return false;
}

void start_host_task(const Destination& destination, const std::shared_ptr<Communicator>& comm,
                     std::shared_ptr<Submission> submission, std::unique_ptr<Operation> work,
                     std::function<std::string()> description) {
  const bool has_work = work != nullptr;
  auto task = task_for(
      std::make_unique<HostTask>(comm, std::move(submission), std::move(work), std::move(description)));
  destination.helper->enqueue(task);
  // The program waits for its CUDA stream and not for this one, whose thread would look for new work only
  // later.
  if (has_work) task->test();
  if (destination.task != nullptr) *destination.task = std::move(task);
}

}  // namespace tutti::core::cuda
