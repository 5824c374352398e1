#include "aleator/stochastic/estimators/doubly_reparameterized.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/stochastic/estimators/internal/shared_samples.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/internal/credit/autograd_graph.h"
#include "aleator/stochastic/internal/masks.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

using internal::physical_of;
using internal::plates_of;

// With w the normalised weights, E[w_i score(z_i)] = E[dw_i/dz_i dz_i], where dw_i/dz_i is
// w_i (1 - w_i) times the slope of the log-weight. This is the difference of the two sides, as a
// plain scalar of value 0.
at::Tensor score_less_its_twin(const internal::BoundInCost& cost, const Plate& plate,
                               const at::Tensor& value, const at::Tensor& log_prob,
                               const std::string& name) {
  const at::Tensor exponents = internal::at_least_float(cost.exponents);
  const at::Tensor shares =
      wrap(internal::revealed(exponents.detach(), plate, "DoublyReparameterized").softmax(0), plate)
          .nan_to_num(0);
  const auto total = [&](const at::Tensor& terms) {
    return physical_of(internal::mean_except(terms.sum() * cost.slope, {})) * plate.size();
  };
  const at::Tensor twin = total(shares * (1 - shares) * gradient_only(exponents));
  const at::Tensor& drawn = physical_of(value);
  TORCH_CHECK(!internal::would_mislead_a_node(twin, drawn), "sample '", name,
              "': DoublyReparameterized runs a backward pass of its own through the model, which ",
              "DistributedDataParallel(static_graph=True) would take for the step's; switch ",
              "static_graph off, or use Pathwise");
  const at::Tensor slope = torch::autograd::grad({twin}, {drawn}, {}, /*retain_graph=*/true,
                                                 /*create_graph=*/false, /*allow_unused=*/true)[0];
  // Along a plate that the log-weights lack, each has all the draws in it.
  at::Tensor score = gradient_only(log_prob);
  for (const Plate& lacking : plates_of(log_prob).without(plates_of(shares)))
    score = internal::reduce(score, lacking, "DoublyReparameterized", &internal::sum_along);
  const at::Tensor scores = total(shares * score);
  return slope.defined() ? scores - (slope * gradient_only(drawn)).sum() : scores;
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
  site.check_size(static_cast<double>(samples_));
  const std::optional<Plate> shared = internal::plate_of_bound(site, samples_);
  const Plate plate = shared ? *shared : Plate(site.name(), samples_);
  internal::state_of(plate).wants_slopes = true;
  const std::optional<Plate> samples = shared ? std::nullopt : std::optional(plate);
  if (!site.differentiated()) return {.value = site.rsample(samples)};

  const auto [value, log_prob] = site.sample_with_log_prob(samples, /*pathwise=*/true);
  site.state().corrects_score = true;
  const auto correction =
      [graph = site.state().graph, plate, name = site.name(), mask = site.mask(),
       value = internal::Tracked::make(physical_of(value), plates_of(value), {}),
       log_prob = internal::Tracked::make(physical_of(log_prob), plates_of(log_prob), {})](
          c10::ArrayRef<Credit> credits) {
        at::Tensor total;
        if (credits.empty() || !at::GradMode::is_enabled() || !value.requires_grad() ||
            internal::has_branched_on(plate, *graph->owner)) {
          return total;
        }
        const at::Tensor counted =
            mask.defined() ? internal::detached_outside(log_prob, mask) : log_prob;
        for (const internal::BoundInCost& cost : graph->bounds[plate.id()]) {
          // A scored draw below this one would add a term to the identity.
          if (cost.has_scores || !physical_of(cost.exponents).requires_grad()) continue;
          const at::Tensor term = score_less_its_twin(cost, plate, value, counted, name);
          total = total.defined() ? total + term : term;
        }
        return total;
      };
  return {.value = value, .correction = correction, .first_order_only = true};
}

}  // namespace aleator
