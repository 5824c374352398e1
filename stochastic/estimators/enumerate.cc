#include "aleator/stochastic/estimators/enumerate.h"

#include <ATen/ops/pow.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "aleator/stochastic/estimators/choices.h"

namespace aleator {

Draw Enumerate::draw(const Site& site) const {
  if (c10::multiply_integers(site.family().batch_shape()) == 0) return {.value = site.sample({})};
  const internal::Choices choices(site, "Enumerate");
  site.check_size(choices.support_size());
  const at::Tensor p = choices.p();
  // Counting as digits do.
  const at::Tensor places = internal::counting(choices.variables(), p).flip(0);
  const at::Tensor outcomes = internal::counting(std::llround(choices.support_size()), p)
                                  .unsqueeze(1)
                                  .div(at::pow(choices.classes(), places), "floor")
                                  .remainder(choices.classes());
  // A product of probabilities, not a sum of logarithms, keeps the derivative where one is 0.
  const at::Tensor chances = internal::Choices::look_up(p, outcomes);
  const at::Tensor weights = choices.variables() == 1 ? chances.squeeze(1) : chances.prod(1);
  return {.value = site.weighted(choices.values(outcomes), weights), .exact = true};
}

}  // namespace aleator
