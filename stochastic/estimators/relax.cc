#include "aleator/stochastic/estimators/relax.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/internal/control_variate.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

Relax::Relax(Options options) : Estimator(EstimatorState("Relax")), options_(options) {
  ext::at_least(1, "Relax", "samples", options.samples);
  ext::at_least(1, "Relax", "hidden", options.hidden);
  ext::not_negative("Relax", "learning_rate", options.learning_rate);
}

Draw Relax::draw(const Site& site) const {
  const FiniteSupport support(site, "Relax");
  // A distribution may also use tensors that it does not list.
  if (!site.differentiated()) return ScoreFunction(options_.samples).draw(site);

  const std::optional<Plate> samples = site.sample_plate(options_.samples);
  const internal::GumbelControl control(site, support, samples);
  // The probabilities tell the network which datum it is, and centre the relaxed draw.
  const at::Tensor p = support.scores().exp();
  const at::Tensor input =
      at::cat({(2 * (control.perturbed().softmax(-1) - p)).flatten(), (2 * p - 1).flatten()});
  const internal::SmallNetwork network(input.size(0), options_.hidden);
  const Learner learner = network.learner(state(), site, options_.learning_rate);
  const auto correction = [learner, control,
                           variate = network(learner, input)](c10::ArrayRef<Credit> credits) {
    const at::Tensor cost = total_cost(credits, plates(variate));
    return control.correct(credits, cost, variate, learner, cost);
  };
  return {.value = support.values(control.outcome()),
          .log_prob = site.in_dtype(control.log_prob()),
          .correction = correction,
          .first_order_only = true};
}

}  // namespace aleator
