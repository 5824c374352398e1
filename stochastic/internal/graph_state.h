// What stands behind a `Graph`: its records, and the rules by which they are made. A graph's scope
// and the checker use it too. Evidence has its rules in inference.h.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/stochastic/internal/credit/conditions.h"
#include "aleator/stochastic/internal/credit/gradient.h"
#include "aleator/stochastic/internal/credit/gradient_law.h"
#include "aleator/stochastic/internal/evidence/posterior.h"
#include "aleator/stochastic/internal/masks.h"
#include "aleator/stochastic/internal/recomputation.h"
#include "aleator/wrapper/tracked/internal/tensor/linear_form.h"

namespace aleator::internal {

struct DrawHandle;

class GraphState : public GraphContext {
 public:
  explicit GraphState(GraphContext context) : GraphContext(std::move(context)), law(owner, draws) {}
  ~GraphState();
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;

  // With `given`, the estimator brings that value, which was drawn elsewhere.
  at::Tensor sample(const std::string& name, const Distribution& distribution,
                    const Estimator& estimator, Found found = {}, const at::Tensor& given = {});
  // A draw is made for each index of these, whatever its parameters: the particles, and the mask's.
  PlateSet plates_of_draws() const;
  // Makes `value`, which was computed from noise, a pathwise draw. Returns its dependence.
  Dependence add_noise(const std::string& name, const at::Tensor& value, Found found);
  void add_cost(const std::string& name, const at::Tensor& cost);

  // How many draws have this name, which one must.
  int64_t occurrences(const std::string& name) const { return occurrences_.find(name)->second; }

  // Makes the costs depend on the given draws that came after them. Call it before reading `costs`.
  void settle();

  // These throw if the graph is being differentiated; and if a draw of another is among the
  // sources.
  void check_open(const char* operation, const std::string& name) const;
  void check_own(const Dependence& dependence, const char* operation,
                 const std::string& name) const;
  // `t`, with 0 where the masks do not hold. It adds their dependence.
  at::Tensor apply_mask(const char* operation, const std::string& name, const at::Tensor& t,
                        Dependence& dependence);

  std::vector<DrawRecord> draws;
  std::vector<CostRecord> costs;
  std::vector<Observation> observations;
  // How many of those some answer has taken in.
  size_t observations_used = 0;
  // For `posterior`, until the next marginalized draw or observation; and whether with gradients.
  std::optional<std::pair<Marginals, bool>> marginals;
  // What `plate_of` gave for draws of one sample.
  std::map<size_t, Plate> single_plates;
  Masks masks;
  Conditions conditions;
  GradientLaw law;
  Recomputation recomputation;
  // The sources behind given values, whose draws have been excused from needing a gradient.
  std::unordered_set<SourceSet> seen_behind_given;
  // How many costs the last `backward` took.
  size_t costs_propagated = 0;
  // How many masks Python has made, and not entered by `with`.
  int64_t masks_unused = 0;
  // While true, an objective refers to the records.
  bool is_being_differentiated = false;
  // Set by a scope as `sample` begins: whether its parameters came from a tensor that needs a
  // gradient.
  bool parameters_cut_off = false;
  // Set by the checker: called in place of `estimator.draw`.
  std::function<Draw(const Site&, const Estimator&)> draw_instead;
  // Set by a compiled step.
  BackwardPass backward_instead;

 private:
  const char* fault_of(const std::vector<at::Tensor>& parameters) const;
  // Adds the draw's own source to `parents`.
  Dependence add_record(DrawRecord record, const Dependence& parents);
  void apply_mask(const Site& site, DrawRecord& record, at::Tensor& value);

  // costs.cc defines the rest, and `add_cost`.
  at::Tensor account_for_weights(const std::string& name, at::Tensor cost, Dependence& dependence);
  CostRecord record_of(const std::string& name, at::Tensor value, const Dependence& own,
                       PlateSet own_plates);
  // Whether `t` depends on a scored draw that has one of these plates.
  bool has_scored_draw(const at::Tensor& t, const PlateSet& plates) const;
  bool should_take_terms(const LinearForm& form) const;
  void add_terms(const CostRecord& whole, const PlateSet& plates, const LinearForm& form);
  void note_bound(const LinearForm::Term& term, const CostRecord& cost, double scale,
                  double intercept);
  Dependence on_given_draws(const PlateSet& cost_plates) const;

  absl::flat_hash_map<std::string, int64_t> occurrences_;
  bool any_scored_ = false;
  // Whether some draw has a Critic, or is reshaped.
  bool times_costs_ = false;
  std::vector<std::weak_ptr<DrawHandle>> handles_;
  // The given draws and what they depend on, by their plates.
  std::vector<std::pair<PlateSet, Dependence>> given_;
  // How many of the first costs may lack some of those.
  size_t unsettled_ = 0;
};

}  // namespace aleator::internal
