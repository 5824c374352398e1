#include "aleator/stochastic/estimators/rebar.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/internal/control_variate.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

Rebar::Rebar(Options options) : Estimator(EstimatorState("Rebar")), options_(options) {
  ext::at_least(1, "Rebar", "samples", options.samples);
  ext::positive("Rebar", "temperature", options.temperature);
  ext::not_negative("Rebar", "scale", options.scale);
  ext::not_negative("Rebar", "learning_rate", options.learning_rate);
}

Draw Rebar::draw(const Site& site) const {
  const FiniteSupport support(site, "Rebar", FiniteSupport::Need::kRelaxable);
  site.check_size(2 * static_cast<double>(options_.samples));
  const std::optional<Plate> samples = site.sample_plate(options_.samples);
  if (!site.differentiated()) return {.value = site.sample(samples)};

  const auto initial = [&] {
    return at::tensor({std::log(options_.temperature), options_.scale}, at::kDouble);
  };
  const Learner learner(state(), site, 2, initial, options_.learning_rate);
  const internal::GumbelControl control(site, support, samples);
  // Kept from 0, where the relaxed gradient is almost always 0 and now and then huge.
  const at::Tensor temperature = learner.parameters()[0].clamp(-4, 4).exp();
  const at::Tensor relaxed = support.relaxed((control.perturbed() / temperature).softmax(-1));
  const at::Tensor value = site.weighted(at::stack({support.values(control.outcome()), relaxed}),
                                         ext::counting(2, relaxed).eq(0));
  const auto correction = [learner, control, all = plates(value),
                           name = site.name()](c10::ArrayRef<Credit> credits) {
    if (credits.empty()) return at::Tensor();
    const at::Tensor both = ext::revealed(total_cost(credits, all), all.back(), "Rebar");
    ext::check_extra_backward(
        ext::physical_of(both), learner.parameters(), name, "Rebar",
        "call surrogate() inside the wrapped module, switch static_graph off, or use Relax");
    const at::Tensor cost = both[0].detach();
    const at::Tensor variate = learner.parameters()[1] * both[1];
    return control.correct(credits, cost, variate, learner, cost - variate.detach());
  };
  return {.value = value,
          .log_prob = site.in_dtype(control.log_prob()),
          .correction = correction,
          .differentiates_credits = true,
          .first_order_only = true,
          .probes = true};
}

}  // namespace aleator
