#include "aleator/stochastic/estimators/internal/control_variate.h"

#include <ATen/TensorOperators.h>

namespace aleator::internal {

at::Tensor Remainder::baseline(c10::ArrayRef<Credit> credits, const at::Tensor& remainder,
                               const at::Tensor& mean) const {
  const bool mixed = std::ranges::any_of(credits, [](const Credit& c) { return !c.mixed.empty(); });
  return others_ && !mixed ? others_(Credit{.cost = remainder})
                           : mean.to(physical_of(remainder).options());
}

GumbelControl::GumbelControl(const Site& site, const FiniteSupport& support,
                             const std::optional<Plate>& samples)
    : remainder_(site, samples), log_p_(support.log_p()) {
  const at::Tensor drawn = support.perturbed(samples);
  outcome_ = drawn.argmax(-1);
  one_hot_ = support.one_hot(outcome_).to(drawn.scalar_type());
  log_prob_ = support.log_prob(outcome_);
  perturbed_ = from_physical(physical_of(drawn).detach().requires_grad_(), plates_of(drawn));
}

at::Tensor GumbelControl::correct(c10::ArrayRef<Credit> credits, const at::Tensor& cost,
                                  const at::Tensor& variate, const Learner& learner,
                                  const at::Tensor& signal) const {
  const at::Tensor z = perturbed_.detach();
  const at::Tensor gradient =
      gradients_of_sum({variate}, {z.new_ones({})}, {physical_of(perturbed_)})[0];
  const at::Tensor baseline =
      remainder_.baseline(credits, cost - variate.detach(), learner.centre_tensor());
  // By log_p, on top of the plain score function's.
  const at::Tensor control =
      from_physical(gradient, plates_of(z)) * (z - z.amax(-1, /*keepdim=*/true)).exp() -
      (variate + baseline) * one_hot_;
  const at::Tensor whole = control + cost * one_hot_;
  const at::Tensor by_logits = whole - log_p_.detach().exp() * whole.sum(-1, /*keepdim=*/true);
  learner.learn(by_logits.square().sum(), signal);
  return (gradient_only(log_p_) * control.detach()).sum();
}

}  // namespace aleator::internal
