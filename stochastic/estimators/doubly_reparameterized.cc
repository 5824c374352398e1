#include "aleator/stochastic/estimators/doubly_reparameterized.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

using ext::physical_of;
using ext::plates_of;

// With w the normalised weights, E[w_i score(z_i)] = E[dw_i/dz_i dz_i], where dw_i/dz_i is
// w_i (1 - w_i) times the derivative of the log-weight. This is the difference of the two sides, as
// a plain scalar of value 0.
at::Tensor score_less_its_twin(const ext::Bounds::InCost& cost, const Plate& plate,
                               const at::Tensor& value, const at::Tensor& log_prob,
                               const std::string& name) {
  const at::Tensor exponents = ext::at_least_float(cost.exponents);
  const at::Tensor shares =
      wrap(ext::revealed(exponents.detach(), plate, "DoublyReparameterized").softmax(0), plate)
          .nan_to_num(0);
  const auto total = [&](const at::Tensor& terms) {
    return physical_of(ext::mean_except(terms.sum() * cost.factor, {})) * plate.size();
  };
  const at::Tensor twin = total(shares * (1 - shares) * gradient_only(exponents));
  const at::Tensor& drawn = physical_of(value);
  ext::check_extra_backward(twin, drawn, name, "DoublyReparameterized",
                            "switch static_graph off, or use Pathwise");
  const at::Tensor gradient =
      torch::autograd::grad({twin}, {drawn}, {}, /*retain_graph=*/true,
                            /*create_graph=*/false, /*allow_unused=*/true)[0];
  // Along a plate that the log-weights lack, each has all the draws in it.
  at::Tensor score = gradient_only(log_prob);
  for (const Plate& lacking : plates_of(log_prob).without(plates_of(shares)))
    score = sum(score, lacking);
  const at::Tensor scores = total(shares * score);
  return gradient.defined() ? scores - (gradient * gradient_only(drawn)).sum() : scores;
}

}  // namespace

Draw DoublyReparameterized::draw(const Site& site) const {
  const Distribution& distribution = site.distribution();
  TORCH_CHECK(Pathwise::fits(distribution), "sample '", site.name(),
              "': DoublyReparameterized needs draws that are differentiable in the parameters, ",
              "which ", distribution.name(), " lacks; use Vimco");
  TORCH_CHECK(!distribution.has_moving_support(), "sample '", site.name(),
              "': DoublyReparameterized would be biased, because the support of this ",
              distribution.name(), " moves with its parameters; use Pathwise");
  const Plate plate = site.bound_plate(samples());
  const std::optional<Plate> added =
      site.plate_set().contains(plate) ? std::nullopt : std::optional(plate);
  if (!site.differentiated()) return {.value = site.rsample(added)};

  const auto [value, log_prob] = site.sample_with_log_prob(added, /*pathwise=*/true);

  const auto correction = [bounds = site.bounds(plate), plate, name = site.name(),
                           value = ext::from_physical(physical_of(value), plates_of(value)),
                           log_prob =
                               ext::from_physical(physical_of(log_prob), plates_of(log_prob))](
                              c10::ArrayRef<Credit> credits) {
    at::Tensor total;
    const ext::Bounds known = bounds();
    if (credits.empty() || !at::GradMode::is_enabled() || !value.requires_grad() || known.branched)
      return total;
    for (const ext::Bounds::InCost& cost : known.in_costs) {
      // A scored draw below this one would add a term to the identity.
      if (cost.has_scores || !physical_of(cost.exponents).requires_grad()) continue;
      const at::Tensor term = score_less_its_twin(cost, plate, value, log_prob, name);
      total = total.defined() ? total + term : term;
    }
    return total;
  };
  return {
      .value = value, .correction = correction, .first_order_only = true, .replaces_score = true};
}

}  // namespace aleator
