// What a graph shares with its sites, and with the tensors that depend on its draws.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <functional>
#include <map>
#include <set>
#include <thread>
#include <typeindex>

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

namespace aleator::internal {

class DrawOwner final : public SourceOwner {
 public:
  using ReductionListener = std::function<void(std::string_view operation, const at::Tensor& t)>;

  // Marks a call of the graph, during which what the library does with values is no news. Throws if
  // another thread is in one.
  class [[nodiscard]] Use {
   public:
    Use(DrawOwner& owner, std::string_view operation);
    ~Use() {
      if (owner_ != nullptr) owner_->user_.store({}, std::memory_order_release);
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    // Null if an outer call has it.
    DrawOwner* owner_;
  };

  // What the program has done out of the graph's sight.
  struct Events {
    // The draws whose values left as plain tensors, numbers or text, with no path for a gradient.
    SourceSet exported;
    // The draws behind the arguments of operators that threw.
    SourceSet failed;
  };

  DrawOwner(int64_t max_elements, bool strict) : max_elements_(max_elements), strict_(strict) {}

  int64_t max_elements() const { return max_elements_; }
  // Everything that the program has read, and so may have branched on.
  Dependence control_flow();
  Events events();
  // A plate of particles or of samples.
  void own(const Plate& plate);
  bool owns(const Plate& plate);
  void warn(const std::string& cause, const std::string& message) override;
  // Empty if there was none.
  std::string first_warning();
  void finish() { finished_ = true; }
  const std::atomic<bool>& finished() const { return finished_; }
  // Shows the listener each value that depends on a draw and is reduced over this plate.
  void listen(const Plate& plate, ReductionListener listener);
  // So that a checkpoint's second call of `merge` gives the plate that its first did: what that was
  // given and gave, by the id of the state's newest plate.
  using Merges = std::vector<std::pair<at::Tensor, at::Tensor>>;
  void remember_merge(uint64_t plate, const at::Tensor& state, const at::Tensor& merged);
  Merges merges_of(uint64_t plate);
  // Probabilities of 0 whose outcomes `merge` left out before it could tell that they have no
  // derivative. Taking them empties the list.
  void assume_constant(const at::Tensor& zeros);
  std::vector<at::Tensor> take_assumed_constant();
  // Breaks the cycles from here through the draws, when the graph ends.
  void close();

 private:
  void on_read(const Dependence& dependence) override;
  void on_reduction(std::string_view operation, const at::Tensor& t, const Plate& plate) override;
  void check_size(const PlateSet& plates, std::string_view operation) const override;

  void on_export(const SourceSet& sources) override;
  void on_failure(const Dependence& dependence) override;
  SourceSet exported_on(c10::ArrayRef<Plate> plates) override;
  bool is_finished() const override { return finished_; }
  bool in_use_here() const {
    return user_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }

  int64_t max_elements_;
  bool strict_;
  std::atomic<bool> finished_ = false;
  std::atomic<std::thread::id> user_;
  // Whether `read_`, `events_` or `assumed_constant_` has anything, which spares most graphs the
  // lock.
  std::atomic<bool> eventful_ = false;
  // No tensor is freed under it, since that may wait for Python's lock.
  std::mutex mutex_;
  bool open_ = true;
  Dependence read_;
  Events events_;
  absl::flat_hash_set<uint64_t> own_plates_;
  std::set<std::string> causes_;
  std::string first_warning_;
  std::map<uint64_t, std::shared_ptr<ReductionListener>> listeners_;
  std::map<uint64_t, Merges> merges_;
  std::vector<at::Tensor> assumed_constant_;
};

// The way out for a result over these plates that is too large.
std::string_view way_to_shrink(const PlateSet& plates);

// A cost that is `slope` times the total of logsumexp(exponents, a plate), plus `intercept`.
// Neither of the two depends on that plate's samples, and each exponent depends only on its own.
struct BoundInCost {
  at::Tensor exponents;
  // A scalar on the cost's plates, with no gradient.
  at::Tensor slope;
  double intercept;
  // Whether a scored draw on that plate is among the exponents' sources.
  bool has_scores;
};

struct GraphContext {
  OptionalGenerator generator;
  std::optional<Plate> particles;
  std::shared_ptr<DrawOwner> owner;
  // See Note [Deferred checks]. None for a strict graph.
  std::optional<uint64_t> defers_since;
  // By the id of each plate that `wants_slopes`.
  std::map<uint64_t, std::vector<BoundInCost>> bounds;
  // For `Site::shared`.
  std::map<std::type_index, std::shared_ptr<void>> shared;
};

struct SiteState {
  GraphContext* graph;
  std::string name;
  int64_t occurrence;
  // Those of the parameters and of the mask, with their contexts; and the particles, unless the
  // value is given.
  PlateSet plates;
  at::Tensor mask;
  const Distribution* distribution = nullptr;
  PlateSet parameter_plates;
  // The last value that was drawn with its log-probability, for `Graph::log_prob`.
  mutable std::pair<at::Tensor, at::Tensor> scored;
  // Set by an estimator, for its `DrawRecord`.
  mutable bool corrects_score = false;
};

}  // namespace aleator::internal
