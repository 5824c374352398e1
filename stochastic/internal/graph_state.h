// What stands behind a `Graph`: its records, and the rules by which they are made. A graph's scope
// and the checker use it too.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/stochastic/internal/credit/conditions.h"
#include "aleator/stochastic/internal/credit/gradient_law.h"
#include "aleator/stochastic/internal/recomputation.h"

namespace aleator::internal {

class GraphState : public GraphContext {
 public:
  explicit GraphState(GraphContext context) : GraphContext(std::move(context)), law(owner, draws) {}
  ~GraphState() { owner->close(); }
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;

  at::Tensor sample(const std::string& name, const Distribution& distribution,
                    const Estimator& estimator, Found found = {});
  // Makes `value`, which was computed from noise, a pathwise draw. Returns its dependence.
  Dependence add_noise(const std::string& name, const at::Tensor& value, Found found);
  void add_cost(const std::string& name, const at::Tensor& cost);

  std::vector<DrawRecord> draws;
  std::vector<CostRecord> costs;
  Conditions conditions;
  GradientLaw law;
  Recomputation recomputation;
  // While true, an objective refers to the records.
  bool is_being_differentiated = false;
  // Set by a scope as `sample` begins: whether its parameters came from a tensor that needs a
  // gradient.
  bool parameters_cut_off = false;
  // Set by the checker: called in place of `estimator.draw`.
  std::function<Draw(const Site&, const Estimator&)> draw_instead;

 private:
  void check_open(const char* operation, const std::string& name) const;
  void check_own(const Dependence& dependence, const char* operation,
                 const std::string& name) const;
  const char* fault_of(const std::vector<at::Tensor>& parameters) const;
  // Adds the draw's own source to `parents`.
  Dependence add_record(DrawRecord record, const Dependence& parents);
  at::Tensor account_for_weights(const std::string& name, at::Tensor cost, Dependence& dependence);

  absl::flat_hash_map<std::string, int64_t> occurrences_;
};

}  // namespace aleator::internal
