#include "aleator/stochastic/estimators/reinmax.h"

#include <ATen/TensorOperators.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/finite_support.h"

namespace aleator {

ReinMax::ReinMax(Options options) : options_(options) {
  ext::at_least(1, "ReinMax", "samples", options.samples);
  ext::positive("ReinMax", "temperature", options.temperature);
}

Draw ReinMax::draw(const Site& site) const {
  const FiniteSupport support(site, "ReinMax", FiniteSupport::Need::kRelaxable);
  const at::Tensor scores = support.scores();
  const at::Tensor drawn =
      support.one_hot(support.perturbed(site.sample_plate(options_.samples)).argmax(-1))
          .to(scores.scalar_type());
  const at::Tensor change = gradient_only(support.log_p());
  // How a softmax that is now at `point` moves with the logits.
  const auto moves = [&](const at::Tensor& point) {
    return point * (change - (point * change).sum(-1, /*keepdim=*/true));
  };
  const at::Tensor midpoint = (drawn + (scores / options_.temperature).softmax(-1)) / 2;
  return {.value = support.relaxed(drawn + 2 * moves(midpoint) - moves(scores.exp()) / 2),
          .first_order_only = true};
}

}  // namespace aleator
