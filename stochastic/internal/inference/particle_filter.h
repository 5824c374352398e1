// Note [Particle filter]
// Each particle has a log-weight: the sum of the evidence since the last resampling, of the scores
// of its draws, and of what it carries from its parent. That is w - detach(w) for the parent's
// log-weight w, so 0 in value, with the derivatives of the parent's whole path (Scibior and Wood,
// 2021). Autograd's derivatives of the estimated likelihood are then unbiased, to every order.
//
// So the filter takes its draws' scores out of the record, and its answers need no objective. No
// cost may have the particles, since the objective could no longer credit their draws.
#pragma once

#include "aleator/dispatch/internal/scoped_value.h"
#include "aleator/stochastic/internal/inference/filtered_draws.h"

namespace aleator::internal {

// A graph has one, in `shared_as`. It starts, and becomes the outermost handler, once it has been
// asked for and there is something to filter: a model that resamples may also be run to simulate,
// or with every draw marginalized.
class ParticleFilter final : public Handler {
 public:
  struct Answer {
    // Over the context.
    at::Tensor value;
    Dependence dependence;
  };

  static ParticleFilter& of(GraphState& graph);

  // Whether the graph's questions are the filter's to answer. `value` is that of `expect`, which
  // asks for a filter wherever one is possible.
  bool answers(const char* operation, const at::Tensor& value = {});

  // While the result lives, no filter starts: something else is answering for the evidence.
  ScopedValue<bool> suspended() { return {is_suspended_, true}; }

  // Returns the effective sample size.
  at::Tensor resample(double below, double discount);
  Answer log_marginal();
  Answer expect(const at::Tensor& value);

  at::Tensor handle(const Site& site) override;

 private:
  bool is_sampled(const at::Tensor& t, const Dependence& dependence) const;
  bool is_on_particles(const at::Tensor& cost, const Dependence& dependence) const;
  const CostRecord* cost_on_particles() const;
  void start(const char* operation, const at::Tensor& value);

  // Takes the new evidence, and the draws behind it and behind `value`.
  void catch_up(const char* operation, const at::Tensor& value = {});
  void take(const Observation& seen);
  void take_scores(const SourceSet& sources, const PlateSet& joined, const std::string& where);
  // Adds `term`, once that is on no plates but the context and the present particles.
  at::Tensor with_term(const at::Tensor& log_weight, const at::Tensor& term) const;
  // Physical: [context..., particles]. The second is the largest of each row, with no gradient.
  std::pair<at::Tensor, at::Tensor> log_weights(const char* operation);
  PlateSet with_particles() const;
  Answer answer(at::Tensor value, Dependence dependence);

  GraphState* graph_ = nullptr;
  bool is_asked_for_ = false;
  bool is_suspended_ = false;
  int64_t step_ = 0;
  // How many observations it has looked at before starting, and how many it has taken since.
  size_t looked_at_ = 0;
  size_t taken_ = 0;
  // Empty until it starts.
  std::optional<FilteredDraws> draws_;
  Dependence dependence_;
  // Undefined for 0. It leaves out the evidence on marginalized draws, which the next resampling
  // sums out.
  at::Tensor log_weight_;
  std::vector<Observation> on_marginalized_;
  // Of the steps before the last resampling. Physical, and undefined for 0.
  at::Tensor log_likelihood_;
};

}  // namespace aleator::internal
