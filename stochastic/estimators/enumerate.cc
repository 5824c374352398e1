#include "aleator/stochastic/estimators/enumerate.h"

#include <ATen/ops/pow.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/finite_support.h"

namespace aleator {

Draw Enumerate::draw(const Site& site) const {
  if (c10::multiply_integers(site.family().batch_shape()) == 0) return {.value = site.sample({})};
  const FiniteSupport support(site, "Enumerate");
  site.check_size(support.size());
  const at::Tensor p = support.p();
  // Counting as digits do.
  const at::Tensor places = internal::counting(support.variables(), p).flip(0);
  const at::Tensor outcomes = internal::counting(std::llround(support.size()), p)
                                  .unsqueeze(1)
                                  .div(at::pow(support.classes(), places), "floor")
                                  .remainder(support.classes());
  // A product of probabilities, not a sum of logarithms, keeps the derivative where one is 0.
  const at::Tensor chances = FiniteSupport::look_up(p, outcomes);
  const at::Tensor weights = support.variables() == 1 ? chances.squeeze(1) : chances.prod(1);
  return {.value = site.weighted(support.values(outcomes), weights), .exact = true};
}

}  // namespace aleator
