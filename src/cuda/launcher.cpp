#include "cuda/launcher.hpp"

#include "cuda/comm_state.hpp"
#include "cuda/launch_plan.hpp"

namespace tutti::core::cuda {

class Launcher final : public DelegatingOperation {
 public:
  Launcher(std::unique_ptr<StreamCall> call, Destination destination)
      : DelegatingOperation(call->comm()),
        destination_(std::move(destination)),
        scratch_(destination_.queue, call->needs().scratch_bytes),
        call_(std::move(call)) {
    call_->lend(scratch_.data());
    CommState::of(*comm_).announce(destination_.queue.gpu->identity());
    place_ = group_.calls.insert(group_.calls.end(), this);
  }
  ~Launcher() override { group_.calls.erase(place_); }

  void enlist() noexcept override { call_->take_place(); }
  Progress progress() override;
  std::string describe() const override { return call_ ? call_->describe() : description_; }
  int blocker() const override { return call_ ? call_->blocker() : TUTTI_NO_RANK; }

 private:
  // The call moves on to another batch, so it must not learn of this one.
  struct HiddenLook {
    ~HiddenLook() { present_look = look; }
    Look* look = std::exchange(present_look, nullptr);
  };

  Operation* part() override { return call_.get(); }
  bool launch_group();
  void hand_over();

  Destination destination_;
  GroupState& group_ = *destination_.group_state;
  std::list<Launcher*>::iterator place_;
  // Its end follows the call's last launch.
  PooledMemory scratch_;
  std::unique_ptr<StreamCall> call_;
  std::string description_;
};

bool Launcher::launch_group() {
  if (group_.failed_launch) throw Error(*group_.failed_launch);
  if (group_.calls.front() != this) return false;
  try {
    LaunchPlan plan;
    for (const Launcher* member : group_.calls) plan.add(*member->call_, member->destination_.queue);
    return plan.launch();
  } catch (...) {
    group_.failed_launch = current_error();
    throw;
  }
}

void Launcher::hand_over() {
  const bool has_host_work = call_->has_host_work();
  if (comm_->trace) description_ = call_->describe();
  auto task = task_for(std::move(call_));
  destination_.helper->enqueue(task);
  // The program waits for its CUDA stream and not for this one, whose thread would look for new work only
  // later.
  if (has_host_work) task->test();
  if (destination_.task != nullptr) *destination_.task = std::move(task);
}

Progress Launcher::progress() {
  if (call_->feed() == nullptr) comm_->watchdog.check();
  const HiddenLook hidden;
  Progress progress = Progress::blocked;
  try {
    if ((group_.failed_launch || call_->feed() == nullptr) && !launch_group()) return Progress::blocked;
    const Gpu::Scope scope(*destination_.queue.gpu);
    progress = call_->progress();
  } catch (...) {
    comm_->watchdog.fail_with_current_error();
  }
  if (!call_->is_queued() && (progress == Progress::advanced || call_->feed()->mode() != Feed::Mode::at_once))
    return progress;
  hand_over();
  return Progress::done;
}

std::unique_ptr<Operation> launcher_for(std::unique_ptr<StreamCall> call, Destination destination) {
  return std::make_unique<Launcher>(std::move(call), std::move(destination));
}

}  // namespace tutti::core::cuda
