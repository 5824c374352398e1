#include "aleator/stochastic/estimators/lax.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/internal/control_variate.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

Lax::Lax(Options options) : Estimator(EstimatorState("Lax")), options_(options) {
  ext::at_least(1, "Lax", "samples", options.samples);
  ext::at_least(1, "Lax", "hidden", options.hidden);
  ext::not_negative("Lax", "learning_rate", options.learning_rate);
}

Draw Lax::draw(const Site& site) const {
  TORCH_CHECK(Pathwise::fits(site.distribution()), "sample '", site.name(),
              "': Lax needs draws that are differentiable in the parameters, which ",
              site.distribution().name(), " lacks; use Relax or ScoreFunction");
  ext::check_fixed_support(site, "Lax");
  // A distribution may also use tensors that it does not list.
  if (!site.differentiated()) return ScoreFunction(options_.samples).draw(site);

  const std::optional<Plate> samples = site.sample_plate(options_.samples);
  const auto [value, log_prob] = site.sample_with_log_prob(samples, /*pathwise=*/true);
  std::vector<at::Tensor> variables;
  for (const at::Tensor& parameter : site.distribution().parameters()) {
    if (parameter.requires_grad()) variables.push_back(ext::physical_of(parameter));
  }
  const at::Tensor input = at::cat({value.to(at::kDouble).flatten().asinh(),
                                    internal::features_of(site.distribution().parameters())});
  const internal::SmallNetwork network(input.size(0), options_.hidden);
  const Learner learner = network.learner(state(), site, options_.learning_rate);
  const auto correction = [=, variate = network(learner, input),
                           remainder =
                               internal::Remainder(site, samples)](c10::ArrayRef<Credit> credits) {
    const at::Tensor cost = total_cost(credits, plates(variate));
    const at::Tensor offset =
        variate + remainder.baseline(credits, cost - variate.detach(), learner.centre_tensor());
    at::Tensor variance = variate.new_zeros({});
    // The score's weight is given as a seed, so that it is differentiated only by the learner.
    for (const at::Tensor& gradient : internal::gradients_of_sum(
             {log_prob, variate}, {cost - offset, cost.new_ones({})}, variables)) {
      variance = variance + gradient.square().sum();
    }
    learner.learn(variance, cost);
    return gradient_only(variate) - offset.detach() * gradient_only(log_prob);
  };
  return {.value = value.detach(),
          .log_prob = log_prob,
          .correction = correction,
          .first_order_only = true};
}

}  // namespace aleator
