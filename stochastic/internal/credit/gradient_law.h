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
  // `cost` had values that are not finite where the weight is 0.
  void note_cleared(const std::string& name, const at::Tensor& cost);

  // `own` is the cost's dependence without that of control flow.
  void check_cost(const CostRecord& cost, const Dependence& own);
  // Before a gradient is taken: certainly, by `backward`, or else perhaps.
  void check_graph(const std::vector<CostRecord>& costs, bool certainly);

 private:
  enum class Cause : uint8_t { kFault, kNoGrad, kExported, kNoPath, kCutNoise, kCaught, kCentred };

  // Visits those that are this graph's draws.
  void for_each_draw(const SourceSet& sources,
                     c10::function_ref<void(const DrawRecord&, const Source&)> visit,
                     std::unordered_set<SourceSet>* seen = nullptr) const;
  void warn(Cause cause, const DrawRecord& draw, const std::string& operation) const;
  void check_faults(const CostRecord& cost);
  void check_centred(const CostRecord& cost) const;
  void check_doubted(const std::vector<CostRecord>& costs, const std::string& operation) const;

  std::shared_ptr<DrawOwner> owner_;
  const std::vector<DrawRecord>* draws_;
  // The draws that some cost may have used in a way that the graph cannot follow.
  SourceSet doubted_;
  bool any_fault_ = false;
  std::set<std::string> deferred_;
  std::string cleared_name_;
  std::vector<at::Tensor> cleared_;
  // So that a chain of costs takes linear time.
  std::unordered_set<SourceSet> checked_faults_;
  std::unordered_set<SourceSet> checked_missing_;
  std::unordered_set<SourceSet> checked_pathless_;
  std::unordered_set<SourceSet> checked_noise_;
};

inline constexpr const char* kDrawnWithoutGrad =
    "it was drawn under no_grad, from parameters that need a gradient; draw it with gradients on, "
    "or detach() the parameters to treat it as data";

}  // namespace aleator::internal
