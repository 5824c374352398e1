#include "aleator/stochastic/estimators/measure_valued.h"

#include <ATen/ops/cat.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/estimators/indecater.h"
#include "aleator/stochastic/finite_support.h"

namespace aleator {

// Evaluates each sample, and copies of it in which one variable at a time has another value.
Draw MeasureValued::draw(const Site& site) const {
  if (FiniteSupport::fits(site)) return Indecater(samples()).draw(site);
  const Distribution& family = site.family();
  TORCH_CHECK(family.most_weak_terms() > 0, "sample '", site.name(),
              "': MeasureValued needs a finite support, a Poisson or a Normal, which this ",
              family.name(), " is not; use Pathwise or ScoreFunction");
  if (!site.differentiated()) return {.value = site.sample(site.sample_plate(samples()))};
  const int64_t variables = c10::multiply_integers(family.batch_shape());
  site.check_size(static_cast<double>(samples()) *
                  static_cast<double>(1 + family.most_weak_terms() * variables));
  const at::Tensor drawn = site.sample_stack(samples()).reshape({samples(), variables});
  if (family.is_count()) ext::check_successors(site, "MeasureValued", drawn);

  const at::Tensor places = ext::counting(variables, drawn);
  const at::Tensor changed = places.unsqueeze(1) == places;
  std::vector<at::Tensor> values = {drawn.unsqueeze(1)};
  std::vector<at::Tensor> changes = {ext::wide(drawn.new_empty(0))};
  const auto uniform = [&] { return site.uniform(drawn.sizes()); };
  for (const auto& [other, weight] : family.weak_derivative(drawn, uniform)) {
    values.push_back(at::where(changed, other.to(drawn.scalar_type()).unsqueeze(1), values[0]));
    changes.push_back(weight);
  }
  // The sample itself takes the weight that its copies leave.
  const at::Tensor others = gradient_only(at::cat(changes));
  const at::Tensor weights =
      at::cat({1 - others.sum(0, /*keepdim=*/true), others}).repeat(samples()) / samples();
  c10::DimVector shape(family.batch_shape());
  shape.insert(shape.begin(), weights.size(0));
  return {.value = site.weighted(at::cat(values, 1).reshape(shape), weights),
          .first_order_only = true,
          .probes = true};
}

}  // namespace aleator
