#include "aleator/stochastic/estimators/internal/relaxation.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/finite_support.h"

namespace aleator::internal {

Relaxation::Relaxation(const char* kind, Options options)
    : Estimator(EstimatorState(kind)), options_(options) {
  positive(kind, "temperature", options.temperature);
  at_least(1, kind, "samples", options.samples);
  not_negative(kind, "anneal_rate", options.anneal_rate);
  positive(kind, "min_temperature", options.min_temperature);
}

// By operators, so that a compiled step goes on annealing.
at::Tensor Relaxation::at_next_temperature(const at::Tensor& scores, const Site& site) const {
  if (options_.anneal_rate == 0) return scores / options_.temperature;
  const EstimatorState::Slot slot = state().slot(site, 1);
  const at::Tensor known = slot.get_on_device();
  const at::Tensor steps =
      known.defined() ? known : at::zeros(1, at::device(slot.device()).dtype(at::kDouble));
  if (site.differentiated()) slot.set(steps + 1);
  return scores / (options_.temperature * (-options_.anneal_rate * steps[0]).exp())
                      .clamp_min(std::min(options_.min_temperature, options_.temperature));
}

Draw Relaxation::draw(const Site& site) const {
  const FiniteSupport support(site, name(), FiniteSupport::Need::kRelaxable);
  const at::Tensor drawn = support.perturbed(site.sample_plate(options_.samples));
  const at::Tensor scores =
      drawn - drawn.amax(-1, /*keepdim=*/true) + gradient_only(support.log_p());
  const at::Tensor point = to_simplex(at_next_temperature(scores, site));
  if (!options_.hard) return {.value = support.relaxed(point)};
  return {.value = support.relaxed(gradient_only(point) + support.one_hot(drawn.argmax(-1))),
          .first_order_only = true};
}

}  // namespace aleator::internal
