#include "aleator/stochastic/distributions/beta.h"

#include <ATen/ops/broadcast_tensors.h>
#include <ATen/ops/stack.h>

#include "aleator/stochastic/distributions/dirichlet.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator {

using namespace internal;

Beta::Beta(const Parameter& concentration1, const Parameter& concentration0)
    : UnitFamily({this, "Beta"},
                 {{"concentration1", concentration1, kPositive},
                  {"concentration0", concentration0, kPositive}},
                 kUnit) {}

at::Tensor Beta::mean() const { return per_element(given(0) / (given(0) + given(1))); }

at::Tensor Beta::variance() const {
  const at::Tensor total = given(0) + given(1);
  return per_element(given(0) / total * (given(1) / total) / (total + 1));
}

at::Tensor Beta::mode() const {
  return per_element(
      simplex_mode(at::stack(at::broadcast_tensors({given(0), given(1)}), -1)).select(-1, 0));
}

at::Tensor Beta::entropy() const {
  const at::Tensor a = wide(given(0));
  const at::Tensor b = wide(given(1));
  return per_batch(log_beta(a, b) - (a - 1) * a.digamma() - (b - 1) * b.digamma() +
                   (a + b - 2) * (a + b).digamma());
}

at::Tensor Beta::log_density(const at::Tensor& log_x, const at::Tensor& log_rest) const {
  const at::Tensor a = wide(given(0));
  const at::Tensor b = wide(given(1));
  return weigh(a - 1, log_x) + weigh(b - 1, log_rest) - log_beta(a, b);
}

at::Tensor Beta::draw_latent(at::IntArrayRef sample_shape,
                             const OptionalGenerator& generator) const {
  const c10::DimVector shape = draw_shape(sample_shape);
  const at::Tensor ones = log_gamma_draw(spread(given(0), shape), generator);
  return ones - log_gamma_draw(spread(given(1), shape), generator);
}

}  // namespace aleator
