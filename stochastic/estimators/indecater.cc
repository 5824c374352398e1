#include "aleator/stochastic/estimators/indecater.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "aleator/stochastic/finite_support.h"

namespace aleator {

Draw Indecater::draw(const Site& site) const {
  const FiniteSupport support(site, "Indecater");
  const int64_t variables = support.variables();
  const int64_t classes = support.classes();
  const auto count = static_cast<double>(samples());
  site.check_size(count * static_cast<double>(1 + variables * (classes - 1)));
  const at::Tensor drawn = support.sample(samples());

  // A sample is followed by its neighbours: each variable in turn, moved on by 1, 2 and so on.
  const at::Tensor steps = ext::counting(classes, drawn);
  const at::Tensor places = ext::counting(variables, drawn);
  const at::Tensor moves =
      ((places.view({-1, 1, 1}) == places) * steps.slice(0, 1).unsqueeze(1)).flatten(0, 1);
  const at::Tensor neighbours = (drawn.unsqueeze(1) + moves).remainder(classes);
  const at::Tensor outcomes = at::cat({drawn.unsqueeze(1), neighbours}, 1).flatten(0, 1);

  // Each variable's sum is an estimate of the cost, and gives the gradient of its own
  // probabilities.
  const at::Tensor p = support.p();
  const at::Tensor shares = (p.detach() / variables + gradient_only(p))
                                .expand({samples(), variables, classes})
                                .gather(2, (drawn.unsqueeze(2) + steps).remainder(classes));
  const at::Tensor weights =
      at::cat({shares.slice(2, 0, 1).sum(1), shares.slice(2, 1).flatten(1)}, 1);
  return {.value = site.weighted(support.values(outcomes), weights.flatten() / count),
          .first_order_only = variables > 1};
}

}  // namespace aleator
