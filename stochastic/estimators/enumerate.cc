#include "aleator/stochastic/estimators/enumerate.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

// Every way to give each of `variables` variables one of the values in `support`, counting as
// digits do. `support` is [values, variables, event...], and the result [outcomes, variables,
// event...].
at::Tensor joint_support(const at::Tensor& support, int64_t outcomes) {
  const int64_t values = support.size(0);
  const int64_t variables = support.size(1);
  if (variables == 0) return support.slice(0, 0, 1);
  const at::Tensor numbers = at::arange(outcomes, support.options().dtype(at::kLong));
  std::vector<at::Tensor> columns;
  for (int64_t i = 0, place = outcomes / values; i < variables; ++i, place /= values) {
    const at::Tensor digits = numbers.div(place, "floor").remainder(values);
    columns.push_back(support.select(1, i).index_select(0, digits));
  }
  return at::stack(columns, 1);
}

}  // namespace

Draw Enumerate::draw(const Site& site) const {
  const Distribution& distribution = site.distribution();
  TORCH_CHECK(distribution.has_enumerate_support(), "sample '", site.name(),
              "': Enumerate needs a finite support, which ", distribution.name(),
              " lacks; use Pathwise or ScoreFunction");
  const at::Tensor support = distribution.enumerate_support();
  const int64_t variables = c10::multiply_integers(distribution.batch_shape());
  const double count = std::pow(static_cast<double>(support.size(0)), variables);
  site.check_size(count);
  const int64_t outcomes = std::llround(count);

  c10::DimVector flat = {support.size(0), variables};
  flat.append(distribution.event_shape().begin(), distribution.event_shape().end());
  c10::DimVector shape(support.sizes());
  shape[0] = outcomes;
  const at::Tensor values = joint_support(support.reshape(flat), outcomes).reshape(shape);

  const NoValidation own_support;
  // A product of probabilities, not a sum of logarithms, keeps the derivative where one is 0.
  const at::Tensor probs = distribution.prob(values).reshape({outcomes, variables});
  const at::Tensor weights = variables == 1 ? probs.squeeze(1) : probs.prod(1);
  return {.value = wrap(values, Plate(site.name(), outcomes, weights))};
}

}  // namespace aleator
