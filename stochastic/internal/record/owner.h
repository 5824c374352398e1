// What a graph shares with the tensors that depend on its draws, which may outlive it and be used
// on any thread. It hears what happens to them, and is the one sink of the graph's reports.
#pragma once

#include <map>
#include <set>
#include <thread>

#include "aleator/stochastic/bound.h"
#include "aleator/stochastic/internal/messages/messages.h"
#include "aleator/stochastic/internal/record/checkpoints.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

class DrawOwner final : public SourceOwner {
 public:
  // Marks a call of the graph. Throws if another thread is in one. If the library is `at_work`, the
  // owner ignores the values that are unwrapped meanwhile; a user's handler is not the library.
  class [[nodiscard]] Use {
   public:
    Use(DrawOwner& owner, std::string_view operation, bool at_work = true);
    ~Use() {
      owner_->at_work_ = was_at_work_;
      if (is_outermost_) owner_->user_.store({}, std::memory_order_release);
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    bool is_outermost() const { return is_outermost_; }

   private:
    DrawOwner* owner_;
    bool is_outermost_;
    bool was_at_work_;
  };

  // What the program has done out of the graph's sight.
  struct Events {
    // Of each condition that `any_sample` found in no sample: its draws and its jumps.
    Dependence ruled_out;
    // Everything that it has read, and so may have branched on.
    Dependence read;
    // The draws whose values left as plain tensors, numbers or text, with no path for a gradient.
    SourceSet exported;
    // The draws behind the arguments of operators that threw.
    SourceSet failed;
  };

  DrawOwner(int64_t max_elements, std::optional<bool> strict)
      : max_elements_(max_elements), strict_(strict) {}

  int64_t max_elements() const { return max_elements_; }
  Events events();
  Checkpoints& checkpoints() { return checkpoints_; }

  // Whether it is a plate of this graph's particles or samples. An estimator may have made one as a
  // plain Plate, which the graph then adopts.
  bool owns(const Plate& plate);
  void adopt(const Plate& plate);
  // Whether its indices are parts of a whole, along which evidence multiplies.
  bool is_data(const Plate& plate) { return !is_of_samples(plate) && !owns(plate); }

  // The particles have moved to this plate.
  void note_resampled(const Plate& particles);

  Bounds bounds_over(const Plate& plate);
  void add_bound(const Plate& plate, Bounds::InCost cost);

  // A draw over these plates is scored from now on, and no longer pathwise.
  void note_rescored(const PlateSet& plates);
  int64_t rescored() const { return rescored_; }

  // Tells it of a cost or of evidence, whose mask has these sources. If the last `any_sample` let a
  // loop go on for samples that this mask does not know of, the next one reports it.
  void note_in_loop(const std::string& name, const SourceSet& mask);

  bool only_warns() const { return strict_ == false; }
  // Throws; or under `strict = false` warns, once for each message and arguments.
  void report(const Diagnostic& diagnostic);
  void complain(const std::string& message, bool is_advice) override {
    say(message, message, is_advice);
  }
  // Empty if there was none.
  std::string first_warning();

  // Probabilities of 0 whose outcomes `merge` left out before it could tell that they have no
  // derivative. Taking them empties the list.
  void assume_constant(const at::Tensor& zeros);
  std::vector<at::Tensor> take_assumed_constant();

  // A graph is open until its gradient is taken, and closed from then on.
  bool is_closed() const override { return closed_; }
  std::atomic<bool>& closed() { return closed_; }
  // Breaks the cycles from here through the draws, when the graph is destroyed.
  void end();

 private:
  void on_read(const Dependence& dependence) override;
  void on_logsumexp(const at::Tensor& t, const Plate& plate) override;
  void on_export(const SourceSet& sources) override;
  void on_failure(const Dependence& dependence) override;
  void on_any_sample(const Dependence& dependence, bool answer) override;
  SourceSet exported() override { return is_at_work_here() ? SourceSet() : events().exported; }
  Plate present(const Plate& plate) override;
  void check_size(const PlateSet& plates, std::string_view operation) const override;
  void say(const std::string& cause, const std::string& message, bool is_advice);
  bool is_used_here() const {
    return user_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }
  bool is_at_work_here() const { return is_used_here() && at_work_; }

  int64_t max_elements_;
  std::optional<bool> strict_;
  std::atomic<bool> closed_ = false;
  std::atomic<int64_t> rescored_ = 0;
  std::atomic<std::thread::id> user_;
  // Only `user_` touches it.
  bool at_work_ = false;
  Checkpoints checkpoints_;
  // Whether `events_`, `loop_`, `adopted_`, `resampled_` or `assumed_constant_` has anything, which
  // spares most graphs the lock.
  std::atomic<bool> eventful_ = false;

  // No tensor is freed under it, since that may wait for Python's lock.
  std::mutex mutex_;
  bool ended_ = false;
  Events events_;
  // The draws behind the last `any_sample`, if that was true; and an unmasked site since then.
  SourceSet loop_;
  std::optional<std::string> unmasked_;
  std::set<uint64_t> adopted_;
  std::optional<Plate> resampled_;
  std::set<std::string> causes_;
  std::string first_warning_;
  std::map<uint64_t, Bounds> bounds_;
  std::vector<at::Tensor> assumed_constant_;
};

// The way out for a result over these plates that is too large.
std::string_view way_to_shrink(const PlateSet& plates);

}  // namespace aleator::internal
