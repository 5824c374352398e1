// Note [Gradient law]
// A graph's gradient is unbiased, or comes from an option that says it is biased. Where it
// certainly would not be, conditions.h throws. Where it only may not be, because the program could
// also mean what it did, this warns: once for each draw and cause, and never of a draw that needs
// no gradient.
#pragma once

#include "aleator/stochastic/internal/credit/records.h"
#include "aleator/stochastic/internal/graph_context.h"

namespace aleator::internal {

class GradientLaw {
 public:
  GradientLaw(std::shared_ptr<DrawOwner> owner, const std::vector<DrawRecord>& draws)
      : owner_(std::move(owner)), draws_(&draws) {}

  // The newest draw has a `fault`.
  void note_fault() { any_fault_ = true; }
  // A warning that is given if the graph is differentiated.
  void defer(std::string message) { deferred_.insert(std::move(message)); }
  // Some values of `t` were cleared, being masked or of weight 0. `role` is as in "the cost".
  void note_cleared(const char* role, const std::string& name, const at::Tensor& t);
  // This value, which was made elsewhere, is now a draw.
  void note_given(const std::string& name, const at::Tensor& value);

  // The log-probability of this draw was taken without its score.
  void note_dropped_score(const SourceSet& draw) { dropped_scores_ = unite(dropped_scores_, draw); }

  // `own` is the cost's dependence without that of control flow.
  void check_cost(const CostRecord& cost, const Dependence& own);
  // Before a gradient is taken: certainly, by `backward`, or else perhaps.
  void check_graph(const std::vector<CostRecord>& costs, bool certainly);

 private:
  enum class Cause : uint8_t {
    kFault,
    kNoGrad,
    kExported,
    kNoPath,
    kCutNoise,
    kCaught,
    kCentred,
    kDroppedScore
  };

  // Visits those that are this graph's draws.
  void for_each_draw(const SourceSet& sources,
                     c10::function_ref<void(const DrawRecord&, const Source&)> visit,
                     std::unordered_set<SourceSet>* seen = nullptr) const;
  void warn(Cause cause, const DrawRecord& draw, const std::string& operation) const;
  void check_faults(const CostRecord& cost);
  void check_centred(const CostRecord& cost) const;
  void check_dropped_scores(const CostRecord& cost) const;
  void check_doubted(const std::vector<CostRecord>& costs, const std::string& operation) const;
  void check_given(const std::vector<CostRecord>& costs, const std::string& operation) const;
  void watch_cleared();

  std::shared_ptr<DrawOwner> owner_;
  const std::vector<DrawRecord>* draws_;
  // The draws that some cost may have used in a way that the graph cannot follow.
  SourceSet doubted_;
  SourceSet dropped_scores_;
  bool any_fault_ = false;
  std::set<std::string> deferred_;
  // What each is called in a warning. On the CPU, only those that are not finite.
  std::vector<std::pair<std::string, at::Tensor>> cleared_;
  std::vector<std::pair<std::string, NodePtr>> given_with_gradient_;
  bool scores_a_sampler_ = false;
  // So that a chain of costs takes linear time.
  std::unordered_set<SourceSet> checked_faults_;
  std::unordered_set<SourceSet> checked_missing_;
  std::unordered_set<SourceSet> checked_pathless_;
  std::unordered_set<SourceSet> checked_noise_;
};

// An array, so that its address identifies it: each object file may have its own copy of a literal.
inline constexpr char kDrawnWithoutGrad[] =
    "it was drawn under no_grad, from parameters that need a gradient; draw it with gradients on, "
    "or detach() the parameters to treat it as data";

}  // namespace aleator::internal
